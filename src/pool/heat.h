/* How much each slot is used, which is what its page would cost on the host. Heat belongs to
 * addresses, since a loop repeats those. These calls take the pool's lock themselves.
 *
 * A sample that ends in the middle of a step counts equal pages unequally. So it ends by itself,
 * after a whole number of steps, and counts only those that are like the ones before them. */
#ifndef SLUICE_POOL_HEAT_H
#define SLUICE_POOL_HEAT_H

#include "base/gate.h"
#include "pool/pool.h"

/* It halves the heat that there is, which stands in for each slot's until that has been counted. */
void pool_begin_sample(pool *self);

/* Warms the blocks that the use names, if a sample is open. With a `stream`, the use is a launch
 * that is about to be made there, and a timing may be returned, which the caller ends after it. */
struct timing *pool_warm(pool *self, const memory_use *use, const CUstream *stream);

typedef enum sample_ending { LET_IT_RUN, END_AFTER_A_STEP, END_NOW } sample_ending;

typedef struct sample_progress {
    bool is_open;
    uint64_t uses, uses_a_step;
} sample_progress;

sample_progress pool_follow_sample(pool *self, sample_ending ending);

/* Before a reset: destroys the events of the timings that have not been taken in. */
void pool_drop_timings(pool *self);

/* Whether all that was in use since the sample began would have fitted on the card. */
bool pool_has_fitted_in_sample(pool *self);

/* When nothing is spilled any more. */
void pool_forget_heat(pool *self);

#endif
