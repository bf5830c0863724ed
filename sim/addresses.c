#include "addresses.h"

static bool is_inside(const Addresses *addresses, uint64_t start, uint64_t size) {
    return start >= addresses->start && start <= addresses->end && size <= addresses->end - start;
}

static bool is_free(const Addresses *addresses, uint64_t start, uint64_t size, uint64_t alignment) {
    return start % alignment == 0 && is_inside(addresses, start, size) &&
           !spans_first(&addresses->taken, start, start + size);
}

/* The lowest fit from `from` on, or 0. */
static uint64_t search(const Addresses *addresses, uint64_t from, uint64_t size,
                       uint64_t alignment) {
    for (uint64_t start = round_up(from, alignment); is_inside(addresses, start, size);) {
        const Span *obstacle = spans_first(&addresses->taken, start, start + size);
        if (!obstacle)
            return start;
        start = round_up(obstacle->end, alignment);
    }
    return 0;
}

static uint64_t choose(Addresses *addresses, uint64_t size, uint64_t alignment, uint64_t hint) {
    if (is_free(addresses, hint, size, alignment))
        return hint;
    if (is_free(addresses, addresses->last_freed, size, alignment))
        return addresses->last_freed;
    uint64_t start = search(addresses, addresses->cursor, size, alignment);
    if (!start)
        start = search(addresses, addresses->start, size, alignment);
    if (start)
        addresses->cursor = start + size;
    return start;
}

bool addresses_take(Addresses *addresses, Span *span, uint64_t size, uint64_t alignment,
                    uint64_t hint) {
    uint64_t start = choose(addresses, size, alignment, hint);
    if (!start)
        return false;
    *span = (Span){.start = start, .end = start + size};
    spans_insert(&addresses->taken, span);
    return true;
}

void addresses_return(Addresses *addresses, Span *span) {
    spans_remove(&addresses->taken, span);
    addresses->last_freed = span->start;
}
