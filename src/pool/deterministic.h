/* Placement under `deterministic`: it asks neither what has finished nor which pages are mapped. */
#ifndef SLUICE_POOL_DETERMINISTIC_H
#define SLUICE_POOL_DETERMINISTIC_H

#include "pool/spot.h"

/* The usual spot, if it is below the region's frontier. Before the frontier moves, the requester
 * takes over the other streams' blocks, oldest first, behind a wait on the GPU. */
sluice_status spot_deterministic(pool *self, request *wanted, spot *found, failure *why);

#endif
