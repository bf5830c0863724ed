/* How the memory that graphs have frozen thaws. Nothing here calls the driver. */
#ifndef SLUICE_POOL_FREEZE_H
#define SLUICE_POOL_FREEZE_H

#include "pool/state.h"

/* Takes note of the graphs that have died, and finishes the lanes and keepers of owners with none.
 */
void collect_dead_graphs(pool *self);

/* Whether an owner whose graphs have all died is frozen until a fence has finished, and whether one
 * is so until a wait for the device. */
bool awaits_eager_work(const pool *self);
bool has_stranded_graph_pool(const pool *self);

/* A client's own allocator gives up all that it keeps before a request fails. This gives up about
 * as much as is wanted of the freed blocks that keepers hold, the requester's own first, and says
 * whether there were any. */
bool let_go_of_kept_blocks(pool *self, const request *wanted);

#endif
