/* The pool's way into the driver, and what it does when the context has been reset. */
#ifndef SLUICE_POOL_CONTEXT_H
#define SLUICE_POOL_CONTEXT_H

#include "pool/state.h"

/* Opens a driver scope. If the context was reset, the streams are detached and the blocks from
 * cuMemAlloc are gone, so the caller looks both up only afterwards. */
sluice_status pool_enter_driver(pool *self, driver_scope *scope, failure *why);

/* For the calls that take the lock themselves. If the first fails, it holds nothing; the second
 * returns `status`. */
sluice_status pool_lock_and_enter(pool *self, driver_scope *scope, failure *why);
sluice_status pool_leave_and_unlock(pool *self, const driver_scope *scope, sluice_status status);

/* For work that has let go of the lock inside its scope. A program may have detached its streams
 * and reset the context meanwhile, and the old events and segments must not reach the driver. So
 * this fails, and the next scope recovers. */
sluice_status pool_refuse_if_reset(const pool *self, failure *why);

/* Between two batches of long work: lets go of the lock for a moment, and then does that. */
sluice_status pool_yield(pool *self, failure *why);

#endif
