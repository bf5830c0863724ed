/* Making a spot a block: bringing its pages, and ordering the requester behind earlier work. */
#ifndef SLUICE_POOL_OCCUPY_H
#define SLUICE_POOL_OCCUPY_H

#include "pool/spot.h"

/* Leaves *taken NULL, and the heap as it was, if there is no spot or its pages cannot be had.
 * `hardest` is the least ready that a moved page may be. */
sluice_status occupy(pool *self, request *wanted, spot place, readiness hardest, block **taken,
                     failure *why);

/* Orders the requester's stream behind all of `work`, which may be NULL, and gives the one stamp of
 * its own timeline that now stands for it, or 0. */
sluice_status take_over_work(pool *self, const request *wanted, const stamp_set *work,
                             stamp *covering, failure *why);

#endif
