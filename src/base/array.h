/* Growing arrays: any struct with `items`, `count` and `capacity`, all zero at first. */
#ifndef SLUICE_BASE_ARRAY_H
#define SLUICE_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type takes none */                   \
        size_t count, capacity;                                                                    \
    }

bool array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size);

/* Makes room for `more` items. False if host memory ran out; the array is then unchanged. */
#define ARRAY_RESERVE(array, more)                                                                 \
    ((array)->count + (more) <= (array)->capacity ||                                               \
     array_grow(&(array)->items, &(array)->capacity, (array)->count + (more),                      \
                sizeof((array)->items[0]))) /* NOLINT(bugprone-sizeof-expression) */

/* Zeroed memory that shares no cache line with anything else, or NULL. */
void *calloc_lines(size_t size);

#endif
