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

/* Waits for all work that is queued in the context, without the lock. It would ruin a capture. */
sluice_status wait_for_context(pool *self, failure *why);

/* The same wait, by a way that leaves captures intact, for what a stream queued before an
 * unannounced capture: no fence covers that unless the stream is named again. */
sluice_status wait_for_unfenceable_work(pool *self, failure *why);

/* Whether that wait is all that some memory still needs: its graphs have died. */
bool has_stranded_memory(const pool *self);

#endif
