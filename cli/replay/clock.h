#ifndef SLUICE_REPLAY_CLOCK_H
#define SLUICE_REPLAY_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_sec * 1000 * NS_PER_MS) + (uint64_t)now.tv_nsec;
}

#endif
