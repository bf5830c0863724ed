/* Older blocks that a graph may still use after their client has freed them.
 *
 * A caching allocator keeps a freed block for its stream, and a stream that is only used for
 * captures hardly ever allocates again. So graphs get away with using such blocks: PyTorch frees
 * cuBLAS's workspace while other graphs of that stream live. Here each block that is live when its
 * stream is captured gets a stamp of the graph pool's keeper, a lane that finishes when the graphs
 * have died.
 *
 * A client that names no pool cannot say which of its graphs would share one on its own allocator.
 * So each of them also keeps the others' live blocks, whatever their stream. */
#ifndef SLUICE_GRAPHS_KEPT_H
#define SLUICE_GRAPHS_KEPT_H

#include "pool/state.h"

bool has_outputs_of_unnamed_pools(const pool *self);

/* Marks the blocks that a capture on this stream must keep. No driver call. */
sluice_status keep_older_blocks(pool *self, owner *graph_pool, CUstream stream, failure *why);

#endif
