#include "graph_uses.h"

#include "base/array.h"
#include "base/map.h"
#include "base/private.h"
#include "uses.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct stored_use {
    struct stored_use *next;
    memory_use use;
    uint64_t words[];
} stored_use;

/* A node that holds a graph has the uses of all of that. */
typedef struct node_uses {
    uint64_t node;
    stored_use *first;
    bool is_incomplete;
} node_uses;

typedef struct executable_uses {
    uint64_t executable;
    map nodes; /* of node_uses */
} executable_uses;

/* Guards `executables`. It ranks before all of libsluice's locks, and is taken inside the gate. The
 * driver is not called under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static map executables;

static void free_uses(const node_uses *self) {
    for (stored_use *each = self->first, *next = NULL; each; each = next) {
        next = each->next;
        free(each);
    }
}

static void free_nodes(map *nodes) {
    const node_uses *each = NULL;
    for (size_t place = 0; (each = map_next(nodes, &place)); place++)
        free_uses(each);
    map_destroy(nodes);
}

static bool store(node_uses *self, const found_use *found) {
    size_t size = found->use.count * sizeof(uint64_t);
    stored_use *stored = malloc(sizeof *stored + size);
    if (!stored)
        return false;
    stored->next = self->first;
    stored->use = found->use;
    stored->use.words = memcpy(stored->words, found->words, size);
    self->first = stored;
    return true;
}

static bool add_kernel(node_uses *self, const CUDA_KERNEL_NODE_PARAMS_v2 *kernel) {
    found_use found;
    const unsigned *grid = kernel->grid_and_block;
    launch_shape shape = {{grid[0], grid[1], grid[2]}, .shared_bytes = kernel->sharedMemBytes};
    find_kernels_use(&found, kernel->func ? kernel->func : (CUfunction)kernel->kern, &shape,
                     kernel->kernelParams, kernel->extra);
    return store(self, &found);
}

static bool add_copy(node_uses *self, uint64_t to, uint64_t from) {
    found_use found;
    find_copys_use(&found, to, from);
    return store(self, &found);
}

typedef ARRAY(CUgraphNode) node_list;

static bool list_nodes(CUgraph graph, node_list *list) {
    size_t count = 0;
    if (REAL(cuGraphGetNodes, graph, NULL, &count) != CUDA_SUCCESS || !ARRAY_RESERVE(list, count) ||
        (count && REAL(cuGraphGetNodes, graph, list->items + list->count, &count) != CUDA_SUCCESS))
        return false;
    list->count += count;
    return true;
}

/* The nodes of a graph within it are added to `unread`. The driver does not show the bodies of a
 * conditional node. */
static bool add_node(node_uses *self, CUgraphNode node, node_list *unread) {
    int type = 0;
    CUDA_KERNEL_NODE_PARAMS_v2 kernel = {0};
    CUDA_MEMCPY3D_v2 copy = {0};
    CUDA_MEMSET_NODE_PARAMS_v1 fill = {0};
    CUgraph child = NULL;
    if (REAL(cuGraphNodeGetType, node, &type) != CUDA_SUCCESS)
        return false;
    switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return REAL(cuGraphKernelNodeGetParams_v2, node, &kernel) == CUDA_SUCCESS &&
               add_kernel(self, &kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return REAL(cuGraphMemcpyNodeGetParams, node, &copy) == CUDA_SUCCESS &&
               add_copy(self, copy.dstDevice, copy.srcDevice);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return REAL(cuGraphMemsetNodeGetParams, node, &fill) == CUDA_SUCCESS &&
               add_copy(self, fill.dst, 0);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return REAL(cuGraphChildGraphNodeGetGraph, node, &child) == CUDA_SUCCESS &&
               list_nodes(child, unread);
    default:
        return type != CU_GRAPH_NODE_TYPE_CONDITIONAL;
    }
}

/* It frees the list. */
static void add_nodes(node_uses *self, node_list *unread) {
    while (unread->count)
        self->is_incomplete |= !add_node(self, unread->items[--unread->count], unread);
    free(unread->items);
}

void graph_uses_forget(CUgraphExec executable) {
    pthread_mutex_lock(&mutex);
    executable_uses *known = map_find(&executables, (uintptr_t)executable);
    if (known) {
        free_nodes(&known->nodes);
        map_remove(&executables, known);
    }
    pthread_mutex_unlock(&mutex);
}

void graph_uses_read(CUgraphExec executable, CUgraph graph) {
    graph_uses_forget(executable);
    executable_uses read = {.executable = (uintptr_t)executable};
    node_list nodes = {0};
    bool is_read = list_nodes(graph, &nodes);
    for (size_t i = 0; is_read && i < nodes.count; i++) {
        node_uses uses = {.node = (uintptr_t)nodes.items[i]};
        node_list within = {0};
        uses.is_incomplete = !add_node(&uses, nodes.items[i], &within);
        add_nodes(&uses, &within);
        is_read = map_put(&read.nodes, &uses, sizeof uses);
        if (!is_read)
            free_uses(&uses);
    }
    free(nodes.items);
    pthread_mutex_lock(&mutex);
    if (!is_read || !map_put(&executables, &read, sizeof read))
        free_nodes(&read.nodes);
    pthread_mutex_unlock(&mutex);
}

static void replace(CUgraphExec executable, node_uses changed) {
    pthread_mutex_lock(&mutex);
    const executable_uses *known = map_find(&executables, (uintptr_t)executable);
    node_uses *node = known ? map_find(&known->nodes, changed.node) : NULL;
    free_uses(node ? node : &changed);
    if (node)
        *node = changed;
    pthread_mutex_unlock(&mutex);
}

void graph_uses_change_kernel(CUgraphExec executable, CUgraphNode node,
                              const CUDA_KERNEL_NODE_PARAMS_v2 *parameters) {
    node_uses changed = {.node = (uintptr_t)node};
    changed.is_incomplete = !add_kernel(&changed, parameters);
    replace(executable, changed);
}

void graph_uses_change_child(CUgraphExec executable, CUgraphNode node, CUgraph child) {
    node_uses changed = {.node = (uintptr_t)node};
    node_list within = {0};
    changed.is_incomplete = !list_nodes(child, &within);
    add_nodes(&changed, &within);
    replace(executable, changed);
}

bool graph_uses_warm(CUgraphExec executable) {
    pthread_mutex_lock(&mutex);
    const executable_uses *known = map_find(&executables, (uintptr_t)executable);
    bool is_complete = known != NULL;
    const node_uses *node = NULL;
    for (size_t place = 0; known && (node = map_next(&known->nodes, &place)); place++) {
        is_complete &= !node->is_incomplete;
        for (const stored_use *each = node->first; each; each = each->next)
            sluice_private_warm(&each->use);
    }
    pthread_mutex_unlock(&mutex);
    return is_complete;
}
