/* Making a spot a block: bringing its pages, and ordering the requester behind earlier work. */
#ifndef SLUICE_POOL_OCCUPY_H
#define SLUICE_POOL_OCCUPY_H

#include "pool/spot.h"

/* Leaves *taken NULL, and the heap as it was, if there is no spot or its pages cannot be had.
 * `hardest` is the least ready that a moved page may be. */
sluice_status occupy(pool *self, request *wanted, spot place, readiness hardest, block **taken,
                     failure *why);

/* What the tier is content to hold with this request served. */
uint64_t target_with(pool *self, const request *wanted);

/* What would be held with the request at `place`, once all pending work had finished and all free
 * memory had gone; and whether that fits. With no spot, the request gets a new segment. */
sluice_status bytes_held_with(const pool *self, const request *wanted, spot place, uint64_t *bytes,
                              failure *why);
sluice_status fits_once_finished(pool *self, request *wanted, spot place, bool *fits, failure *why);

/* Orders the requester's stream behind all of `work`, which may be NULL, and gives the one stamp of
 * its own timeline that now stands for it, or 0. */
sluice_status take_over_work(pool *self, const request *wanted, const stamp_set *work,
                             stamp *covering, failure *why);

#endif
