#include "base/array.h"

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
