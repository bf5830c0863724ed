/* Pausing, resuming and exporting let go of a pool's lock for long, so they take turns. During a
 * turn, none of the pool's owners or accounts goes away. These take the lock themselves. */
#ifndef SLUICE_SCOPE_TRANSITION_H
#define SLUICE_SCOPE_TRANSITION_H

#include "pool/pool.h"

/* Takes the turn on each pool, always in the same order. It fails if this thread has it already. */
sluice_status transition_begin(pool *const *pools, size_t count, failure *why);
void transition_end(pool *const *pools, size_t count);

#endif
