/* Stream-ordered allocation from the driver's own pools. A pool caches nothing and never reuses a
 * block: freed memory goes back to the card once its free has run. */
#ifndef SIM_POOL_BLOCK_H
#define SIM_POOL_BLOCK_H

#include "mapping.h"
#include "pool.h"

/* Removes the blocks whose free has run. */
void pools_collect(void);
void pool_blocks_follow_access(const Pool *pool);
/* For cuMemFree, which does not wait for such a block. */
void pool_block_free_now(Mapping *mapping);

#endif
