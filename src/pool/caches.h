/* The pool's side of its streams' caches. */
#ifndef SLUICE_POOL_CACHES_H
#define SLUICE_POOL_CACHES_H

#include "pool/state.h"

/* These move cached blocks to the heap, and say whether there were any. */
__attribute__((noinline)) bool drain_cache(pool *self, unsigned timeline_number, bool close);
bool drain_caches(pool *self, bool close);

/* Stops every cache, so that all blocks and tallies can be read. */
void lock_caches(const pool *self);
void unlock_caches(const pool *self);

/* With the caches locked: adds to the accounts what they have not reported. */
void update_accounts(pool *self);

/* Makes the timeline's cache, unless it has one. */
sluice_status give_cache(pool *self, timeline *line, failure *why);

/* As owned_timeline. If the stream is attached, the client gets a cache on it too. */
sluice_status contract_timeline(pool *self, CUstream stream, sluice_contract contract,
                                timeline **found, failure *why);

/* Ends the last attachment, and closes the stream's caches. */
void end_attachment(pool *self, timeline *attached);

#endif
