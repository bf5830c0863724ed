/* Adding and removing regions: reservations on vmm, segments on plain. */
#ifndef SLUICE_POOL_REGION_H
#define SLUICE_POOL_REGION_H

#include "pool/state.h"

/* Adds a region in which the request fits. *added is NULL if the driver has no more addresses or,
 * on plain, if there is no room. */
sluice_status region_add(pool *self, request *wanted, region **added, failure *why);

/* The least that a new segment for the request would take. */
uint64_t region_least_segment(const pool *self, const request *wanted);

/* What the card has free, less what it turned out not to give to this request. */
sluice_status request_card_free(const pool *self, request *wanted, uint64_t *card_free,
                                failure *why);

/* Gives back the reservations that have no live block and no page, other than those below `from`.
 */
sluice_status release_empty_reservations(pool *self, size_t from, failure *why);

/* Gives back empty, finished segments until at most `keep` bytes are held, and adds their bytes to
 * *released. cuMemFree waits for the GPU, so this lets go of the lock. */
sluice_status release_empty_segments(pool *self, uint64_t keep, uint64_t *released, failure *why);

#endif
