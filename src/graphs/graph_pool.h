/* Graph pools that the user holds. All but graph_pool_find take the pool's lock themselves;
 * include/sluice.h has their contracts. */
#ifndef SLUICE_GRAPHS_GRAPH_POOL_H
#define SLUICE_GRAPHS_GRAPH_POOL_H

#include "pool/pool.h"

struct owner;

static inline int graph_pool_device(sluice_graph_pool handle) {
    return (int)(handle % MAX_DEVICES);
}

sluice_status graph_pool_refuse_handle(sluice_graph_pool handle, failure *why);
sluice_status graph_pool_find(const pool *self, sluice_graph_pool handle, struct owner **found,
                              failure *why);

sluice_status graph_pool_create(pool *self, sluice_graph_pool *handle, failure *why);
sluice_status graph_pool_release(pool *self, sluice_graph_pool handle, failure *why);

sluice_status graph_pool_save(pool *self, sluice_graph_pool handle, sluice_saved_block *blocks,
                              size_t capacity, size_t *count, failure *why);
sluice_status graph_pool_restore(pool *self, sluice_graph_pool handle,
                                 const sluice_saved_block *blocks, size_t count, CUstream stream,
                                 failure *why);

#endif
