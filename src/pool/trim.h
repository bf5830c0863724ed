/* Giving memory back on request. These let go of the lock. */
#ifndef SLUICE_POOL_TRIM_H
#define SLUICE_POOL_TRIM_H

#include "pool/release.h"

/* Releases again and again until the frees made so far have finished, or `patience` has run out. */
sluice_status trim_and_wait(pool *self, release_order *order, uint64_t patience, failure *why);

/* Frees the pinned chunks that hold nothing. */
void release_host_chunks(pool *self, unsigned last_account);

/* Gives back the host memory that described blocks which are gone. It may let go of the lock. */
void shrink_host_records(pool *self);

#endif
