/* Serving a request from another of its owner's arenas than the one for its size. On success the
 * request is changed to name that arena. */
#ifndef SLUICE_POOL_DETOUR_H
#define SLUICE_POOL_DETOUR_H

#include "pool/state.h"

/* A hit there, or NULL. It is tried only where that is known to be better than a miss. */
block *detour_hit(pool *self, request *wanted);

/* The last resort before failing. If nothing is taken, *fits tells whether something could be once
 * the pending work has finished. */
sluice_status detour_miss(pool *self, request *wanted, block **taken, bool *fits, failure *why);

#endif
