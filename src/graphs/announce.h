/* Captures that the program tells of. These take the pool's lock themselves; sluice.h has their
 * contracts. */
#ifndef SLUICE_GRAPHS_ANNOUNCE_H
#define SLUICE_GRAPHS_ANNOUNCE_H

#include "pool/pool.h"

sluice_status announce_capture(pool *self, CUstream stream, sluice_graph_pool handle, failure *why);
sluice_status end_announced_capture(pool *self, CUstream stream, failure *why);
sluice_status notice_capture(pool *self, CUstream stream, failure *why);

#endif
