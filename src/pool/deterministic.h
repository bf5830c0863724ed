/* Placement under `deterministic`: it asks neither what has finished nor which pages are mapped. */
#ifndef SLUICE_POOL_DETERMINISTIC_H
#define SLUICE_POOL_DETERMINISTIC_H

#include "pool/spot.h"

/* The usual spot, if it is below the region's frontier. Before the frontier moves, the requester
 * takes over the other streams' blocks, oldest first, behind a wait on the GPU. Where that will
 * not do, it sets *must_wait and finds no spot. */
sluice_status spot_deterministic(pool *self, request *wanted, spot *found, bool *must_wait,
                                 failure *why);

#endif
