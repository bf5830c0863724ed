/* Pausing, resuming and ending a tag let go of the pool's lock for long, so they take turns. During
 * one, no owner or account goes away. */
#ifndef SLUICE_SCOPE_TRANSITION_H
#define SLUICE_SCOPE_TRANSITION_H

#include "pool/state.h"

/* If it succeeds, the caller has the turn, the lock and a driver scope. */
sluice_status transition_begin(pool *self, driver_scope *scope, failure *why);

/* Gives those up, and returns `status`. */
sluice_status transition_end(pool *self, const driver_scope *scope, sluice_status status);

#endif
