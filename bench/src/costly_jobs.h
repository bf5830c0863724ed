/* Jobs whose cost must grow no faster than they do. The benchmark times them, and tests/scale
 * counts their steps. They run on device 0 of a simulated card of 80 GiB. */
#ifndef SLUICE_BENCH_COSTLY_JOBS_H
#define SLUICE_BENCH_COSTLY_JOBS_H

#include "replay/gpu.h"

/* Any count that only rises, such as a clock. */
typedef uint64_t cost_meter(void);

/* Runs the job of that name on a Sluice that is not yet in use, and gives how far the meter rose
 * over the part that is not preparation. If it succeeds, it leaves no block live. */
sluice_status run_costly_job(const char *name, uint64_t size, const gpu *card, cost_meter *meter,
                             uint64_t *cost, failure *why);

#endif
