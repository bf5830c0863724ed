/* Bringing freed blocks within every stream's reach, as far as their work is known to be over. */
#ifndef SLUICE_POOL_SHARE_H
#define SLUICE_POOL_SHARE_H

#include "pool/state.h"

/* Puts those back in the bins that at most one stream is still at work on. Returns how many it
 * looked at, as the next one does. */
size_t return_waiting_blocks(pool *self, arena *the_arena);

/* That, and shares what is finished of the blocks of every timeline but `except`. */
size_t share_finished(pool *self, arena *the_arena, unsigned except);

/* Shares only the ends of their blocks that they have not used. */
void share_never_used(heap *blocks, unsigned except);

#endif
