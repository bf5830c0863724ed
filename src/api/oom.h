/* A request that did not fit: asking the callbacks for room, trying again, and reporting. */
#ifndef SLUICE_API_OOM_H
#define SLUICE_API_OOM_H

#include "scope/calls.h"

/* Ends an allocation that failed with `status` and `why`, as `report` does. It may yet succeed. */
__attribute__((cold, noinline)) sluice_status
end_failed_allocation(void **ptr, order wish, int device, sluice_status status, failure *why);

#endif
