/* Reading the counters. Both readers take time in the number of blocks. */
#ifndef SLUICE_POOL_STATS_H
#define SLUICE_POOL_STATS_H

#include "pool/state.h"

void read_stats(pool *self, sluice_stats *stats);

/* Fills one entry for each account. */
void read_account_stats(pool *self, sluice_stats *by_account);

/* Stops every cache, so that all blocks and tallies can be read. */
void lock_caches(const pool *self);
void unlock_caches(const pool *self);

/* With the caches locked: adds to the accounts what they have not reported. */
void update_accounts(pool *self);

#endif
