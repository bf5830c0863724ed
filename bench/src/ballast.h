/* Memory taken from the card only so that an allocator cannot have it. */
#ifndef SLUICE_BENCH_BALLAST_H
#define SLUICE_BENCH_BALLAST_H

#include "replay/gpu.h"

enum { BALLAST_MAX_PIECES = 4096 };

/* A stack of pieces, so that a small change costs a few driver calls. All zero is empty. */
typedef struct ballast {
    CUdeviceptr pieces[BALLAST_MAX_PIECES];
    size_t count;
} ballast;

/* Grows or shrinks until `wanted` bytes of the card are free, give or take a driver page. `left`
 * is the driver's count. */
sluice_status ballast_leave(ballast *load, const gpu *card, uint64_t wanted, uint64_t *left,
                            failure *why);

sluice_status ballast_drop(ballast *load, const gpu *card, failure *why);

#endif
