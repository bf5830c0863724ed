#include "base/array.h"

#include "base/check.h"
#include "base/size.h"

#include <stdlib.h>
#include <string.h>

bool array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size) {
    size_t larger = needed + needed / 2 + 8;
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, larger * item_size);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = larger;
    return true;
}

void *calloc_lines(size_t size) {
    void *memory = aligned_alloc(CACHE_LINE, round_up(size, CACHE_LINE));
    return memory ? memset(memory, 0, size) : NULL;
}
