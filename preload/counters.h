#ifndef SLUICE_PRELOAD_COUNTERS_H
#define SLUICE_PRELOAD_COUNTERS_H

#include <stdatomic.h>
#include <stdint.h>

/* Raises a high mark to `value`, if it is lower. */
static inline void raise_mark(_Atomic uint64_t *mark, uint64_t value) {
    uint64_t seen = atomic_load(mark);
    while (seen < value && !atomic_compare_exchange_weak(mark, &seen, value)) {
    }
}

#endif
