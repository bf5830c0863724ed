/* A context fence is one event behind the work of all streams, known to Sluice or not. It costs no
 * more than a stream's, but recording it ruins every capture that is open in the context. */
#ifndef SLUICE_ORDER_CONTEXT_FENCE_H
#define SLUICE_ORDER_CONTEXT_FENCE_H

#include "driver/driver.h"

/* They are forbidden until somebody who sees every capture of the process says otherwise. */
void context_fences_allow(bool allowed);

/* If they are allowed and the driver has them, returns true, and they stay allowed until
 * context_fence_end. */
bool context_fence_begin(void);
void context_fence_end(void);

/* Records one into `fence` if they are allowed, and otherwise leaves the event as it is. */
sluice_status context_fence_record(CUcontext context, CUevent fence, bool *was_allowed,
                                   failure *why);

/* The answer of context_fence_begin, which may change at once. It returns once no fence is under
 * way. */
bool context_fences_are_allowed(void);

#endif
