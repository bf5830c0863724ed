/* What happens when a request does not hit. */
#ifndef SLUICE_POOL_MISS_H
#define SLUICE_POOL_MISS_H

#include "pool/state.h"

/* Sets *taken, which starts as NULL, or fails. It may let go of the lock. */
sluice_status serve_miss(pool *self, request *wanted, block **taken, failure *why);

#endif
