/* A request that did not fit: asking the callbacks for room, trying again, and reporting. */
#ifndef SLUICE_API_OOM_H
#define SLUICE_API_OOM_H

#include "scope/calls.h"

typedef sluice_status allocation_call(void **ptr, order wish, int device, failure *why);

/* Ends a call of `allocate` that failed with `status` and `why`, as `report` does. It may yet
 * succeed. */
__attribute__((cold, noinline)) sluice_status
end_failed_allocation(allocation_call *allocate, void **ptr, order wish, int device,
                      sluice_status status, failure *why);

#endif
