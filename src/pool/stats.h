/* Reading the counters. */
#ifndef SLUICE_POOL_STATS_H
#define SLUICE_POOL_STATS_H

#include "pool/state.h"

/* Takes time in the number of blocks. */
void read_stats(pool *self, sluice_stats *stats);

/* Stops every cache, so that all blocks and tallies can be read. */
void lock_caches(const pool *self);
void unlock_caches(const pool *self);

#endif
