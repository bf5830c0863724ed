#ifndef SLUICE_TESTS_PRELOAD_COUNTERS_H
#define SLUICE_TESTS_PRELOAD_COUNTERS_H

#include "harness.h"
#include "sluice.h"

static inline sluice_stats stats(void) {
    sluice_stats now = {.size = sizeof now};
    OK(sluice_get_stats(0, &now));
    return now;
}

#endif
