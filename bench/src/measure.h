/* The measurements. Each prints its figures as members of a JSON object, with a comma after each,
 * and leaves no block live. */
#ifndef SLUICE_BENCH_MEASURE_H
#define SLUICE_BENCH_MEASURE_H

#include "rig.h"

#include <inttypes.h>
#include <stdio.h>

/* One cold pass over the loaded trace, and then up to `warm_passes` more. */
sluice_status measure_replay(rig *bench, uint64_t warm_passes, failure *why);

/* The same, and then as many again with every size changed in each pass. */
sluice_status measure_varied(rig *bench, uint64_t warm_passes, failure *why);

/* Whether one pass finishes with that many thousandths of the trace's peak free on the card. */
sluice_status measure_trial(rig *bench, uint64_t thousandths, failure *why);

/* Small blocks, each freed at once, on threads that have a stream each. */
sluice_status measure_pairs(rig *bench, uint64_t threads, failure *why);

/* Time per call, and host memory, with that many small blocks live. */
sluice_status measure_scaling(rig *bench, uint64_t live_blocks, failure *why);

static inline void print_figure(const char *name, uint64_t value) {
    printf("\"%s\": %" PRIu64 ", ", name, value);
}

static inline sluice_status check_count(uint64_t count, uint64_t most, const char *things,
                                        failure *why) {
    if (count >= 1 && count <= most)
        return SLUICE_OK;
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "the number of %s must be from 1 to %" PRIu64, things,
                most);
}

#endif
