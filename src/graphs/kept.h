/* Older blocks that a graph may still use after their client has freed them.
 *
 * A caching allocator keeps a freed block for its stream, and a stream that is only used for
 * captures hardly ever allocates again. So graphs get away with using such blocks: PyTorch frees
 * cuBLAS's workspace while other graphs of that stream live. Here each block that is live when its
 * stream is captured gets a stamp of the graph pool's keeper, a lane that finishes when the graphs
 * have died. */
#ifndef SLUICE_GRAPHS_KEPT_H
#define SLUICE_GRAPHS_KEPT_H

#include "pool/state.h"

/* Marks the blocks that any client has live on the stream. No driver call. */
sluice_status keep_older_blocks(pool *self, owner *graph_pool, CUstream stream, failure *why);

#endif
