/* Captures, graphs, and buffers. A buffer is a block that the harness does not track, because in a
 * capture its fill and checks run only on replay, and a graph pool can bring it back to life. */
#ifndef SLUICE_GRAPHS_CAPTURING_H
#define SLUICE_GRAPHS_CAPTURING_H

#include "support/harness.h"

#define BOTH (VMM | PLAIN)
#define CARD (64 * MIB)

typedef struct buffer {
    void *ptr;
    size_t size;
    uint32_t pattern;
} buffer;

/* These queue a fill with a pattern of the buffer's own. */
buffer buffer_alloc(size_t size, stream s);
buffer buffer_alloc_from(sluice_graph_pool pool, size_t size, stream s);
void buffer_fill(buffer b, stream s);

/* Queues a check of the pattern, and orders nothing. */
void buffer_check(buffer b, stream s);

/* Checks, then frees. */
void buffer_free(buffer b, stream s);

/* Frees without reading. */
void buffer_drop(buffer b, stream s);

/* Allocates, fills, checks and frees. */
buffer scratch(size_t size, stream s);

bool buffers_overlap(buffer a, buffer b);

typedef struct capture {
    stream origin;
    bool announced;
} capture;

typedef struct graph {
    CUgraph nodes;
    CUgraphExec executable;
} graph;

/* A capture is announced if it has a pool, or its stream is attached. */
capture capture_begin(stream origin, sluice_graph_pool pool);
capture capture_begin_in_mode(stream origin, sluice_graph_pool pool, int mode);

/* Fails if the capture was ruined. */
graph capture_end(capture c);

graph graph_with_scratch(size_t size, stream origin, sluice_graph_pool pool);
graph graph_that_frees(buffer older, stream origin, sluice_graph_pool pool);
void graph_launch(graph g, stream s);

/* Launches it and waits. */
void graph_replay(graph g, stream s);

/* Replays it while other buffers fill all the memory that Sluice will give, and checks those. */
void graph_replay_in_a_crowd(graph g, stream s);

/* Destroys whichever of its two parts it still has. */
void graph_destroy(graph g);

sluice_graph_pool pool_create(void);
void pool_release(sluice_graph_pool pool);
size_t pool_live_count(sluice_graph_pool pool);

/* A stream that the legacy stream waits for. */
stream blocking_stream_create(void);

uint64_t held_after_trim(unsigned flags);
void let_time_pass(unsigned milliseconds);

/* Lets time pass, with no call but for the counters, until at most `bytes` are held. */
void await_held(uint64_t bytes);

/* Trims until nothing is held: a real driver tells of a graph's death a little late. */
void await_empty_pool(void);

#endif
