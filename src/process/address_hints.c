#include "process/address_hints.h"

/* Two devices never share 2 MiB of addresses. Only the touched part of the table takes memory. */
enum { HINT_SHIFT = 21, HINT_COUNT = 1048573 };

/* The device plus 1, or 0 for the first pool: its blocks may be older than the second pool. */
static atomic_uchar hints[HINT_COUNT];

static inline atomic_uchar *hint_for(uint64_t address) {
    return &hints[(address >> HINT_SHIFT) % HINT_COUNT];
}

static inline bool has_one_pool(void) {
    return !process_pool_in_use(1);
}

void address_hint_set(uint64_t address, int device) {
    if (LIKELY(has_one_pool()))
        return;
    unsigned char value = (unsigned char)(device + 1);
    if (atomic_load_explicit(hint_for(address), memory_order_relaxed) != value)
        atomic_store_explicit(hint_for(address), value, memory_order_relaxed);
}

pool *address_hint_pool(uint64_t address) {
    int value = has_one_pool() ? 0 : atomic_load_explicit(hint_for(address), memory_order_relaxed);
    return value ? process_known_pool(value - 1) : process_pool_in_use(0);
}
