/* Giving memory back. On plain these may let go of the lock. */
#ifndef SLUICE_POOL_TRIM_H
#define SLUICE_POOL_TRIM_H

#include "pool/state.h"

/* Releases what is free and finished until at most `keep` bytes are held, and adds the bytes to
 * *released. */
sluice_status trim_to(pool *self, uint64_t keep, uint64_t *released, failure *why);

/* Releases finished pages while the card has less than the headroom free, as far as it can. */
void restore_headroom(pool *self);

#endif
