/* Seeded random numbers, so that every allocator gets the same requests. */
#ifndef SLUICE_BENCH_RANDOM_H
#define SLUICE_BENCH_RANDOM_H

#include <stdint.h>

/* From the high bits of a linear congruential generator, with no division. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state = (*state * UINT64_C(6364136223846793005)) + 1;
    return (uint32_t)(((*state >> 32) * bound) >> 32);
}

/* From 256 B to 64 KiB, each of the eight octaves as likely as the others. */
static inline uint32_t random_small_size(uint64_t *state) {
    uint32_t octave = 256U << random_below(state, 8);
    return octave + random_below(state, octave + 1);
}

#endif
