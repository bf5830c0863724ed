/* A copy of a trace whose sizes can be changed, so that no pass repeats another. */
#ifndef SLUICE_BENCH_VARY_H
#define SLUICE_BENCH_VARY_H

#include "replay/trace.h"

typedef struct varied_trace {
    const trace *original;
    trace copy;      /* owns only its events */
    uint64_t *sizes; /* by slot */
    uint64_t random;
} varied_trace;

sluice_status vary_init(varied_trace *varied, const trace *original, failure *why);
void vary_destroy(varied_trace *varied);

/* Draws every size anew, within 10% of the original's, and sets the copy's peak. The Nth call gives
 * the same sizes in every process. */
void vary_sizes(varied_trace *varied);

#endif
