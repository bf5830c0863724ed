/* Adding and removing regions. On the plain back end a reservation is one segment, which all tags
 * share. A graph pool needs regions of its own, so it takes parts of that segment on loan. */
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

/* Frees the addresses of the regions that have no block and no page. Unless `all`, the last of an
 * arena that is still in use stays, so that its addresses repeat. */
sluice_status release_empty_regions(pool *self, bool all, failure *why);

/* Gives back an empty, finished segment. This lets go of the lock. */
sluice_status region_release_segment(pool *self, region *empty, failure *why);

/* For an empty segment that is not the driver's to free: it has done so, or it is on loan. */
void region_forget_segment(pool *self, region *empty);

/* Gives back the loans that are empty and finished. */
void return_empty_loans(pool *self);

/* Whether a loan is empty, and only pending. */
bool is_loan_coming_back(const pool *self);

#endif
