/* Keeps a sweep over many blocks from being made for every miss. A sweep runs up a debt of the
 * steps that it took, and the misses that follow pay that off by their pages. So sweeping costs
 * less than the driver's calls for those pages do, and a pool with few blocks never skips one. */
#ifndef SLUICE_POOL_PACE_H
#define SLUICE_POOL_PACE_H

#include "base/size.h"

enum { STEPS_A_PAGE = 256 };

typedef struct pace {
    uint64_t debt;
    bool has_skipped; /* since the last sweep */
} pace;

/* Pays for `pages`, and says whether the next sweep is due. */
static inline bool pace_allows(pace *self, uint64_t pages) {
    self->debt = excess(self->debt, pages * STEPS_A_PAGE);
    self->has_skipped = self->debt > 0;
    return !self->has_skipped;
}

static inline void pace_note_sweep(pace *self, uint64_t steps) {
    *self = (pace){.debt = steps};
}

#endif
