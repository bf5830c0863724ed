/* Adding and removing regions: reservations of addresses, and segments. */
#ifndef SLUICE_POOL_REGION_H
#define SLUICE_POOL_REGION_H

#include "pool/state.h"

/* Adds a region in which the request fits. *added is NULL if the driver has no more addresses or,
 * for a segment, if there is no room. */
sluice_status region_add(pool *self, request *wanted, region **added, failure *why);

/* Adds the segment that the plain back end reserves. */
sluice_status region_add_reservation(pool *self, uint64_t size, failure *why);

/* The least that a new segment for the request would take. */
uint64_t region_least_segment(const pool *self, const request *wanted);

/* What the card has free, less what it turned out not to give to this request. */
sluice_status request_card_free(const pool *self, request *wanted, uint64_t *card_free,
                                failure *why);

/* Gives back the reservations that have no block and no page. Unless `all`, the last of an arena
 * that is still in use stays, so that its addresses repeat. */
sluice_status release_empty_reservations(pool *self, bool all, failure *why);

/* Gives back an empty, finished segment. This lets go of the lock. */
sluice_status region_release_segment(pool *self, region *empty, failure *why);

/* For an empty segment that is not the driver's to free: it has done so, or it is on loan. */
void region_forget_segment(pool *self, region *empty);

#endif
