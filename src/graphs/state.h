/* What is known of captures and graph pools. The pool's lock guards all of it. */
#ifndef SLUICE_GRAPHS_STATE_H
#define SLUICE_GRAPHS_STATE_H

#include "pool/state.h"

/* What makes an owner a graph pool. */
typedef struct graph_use {
    sluice_graph_pool handle; /* while the user has one */
    bool lives_with_handle;   /* one of its graphs stands for those whose death will not be told */
    bool has_clients;         /* it has served blocks that are not stream-ordered */
    /* Of the capture that it served last. They mean nothing once its graphs have died. */
    bool has_captured;
    bool may_be_capturing; /* unannounced, and not yet seen to have ended */
    uint64_t capture_id;
    timeline *origin; /* of the stream on which it was announced, or NULL */
} graph_use;

/* The stream that a lane stood for in its pool's last capture. */
typedef struct branch {
    CUstream stream;
    uint64_t thread; /* see thread_of_stream */
    bool is_retired; /* what it freed still has `eager_work` on it, so later captures avoid it */
    bool has_event;  /* the lane's event marks its last free in this capture */
} branch;

typedef struct announcement {
    CUstream stream;
    uint64_t thread;
    timeline *timeline; /* of which it is a user */
    owner *graph_pool;  /* or NULL */
    bool was_matched;   /* with its capture */
} announcement;

typedef struct captures {
    uint64_t handles_made;
    ARRAY(announcement) announcements; /* a reset voids them: see count_announcements */
    branch branches[MAX_TIMELINES];    /* by lane */
} captures;

/* Makes `self->captures` unless it is there. */
sluice_status captures_prepare(pool *self, failure *why);

/* How many of `announcements` stand. */
size_t count_announcements(const pool *self);

/* Makes an owner with a `graph_use`, under the thread's tag. */
sluice_status graph_use_create(pool *self, const char *default_tag, owner **made, failure *why);

/* Freezes a graph pool for one more graph. */
void add_graph(owner *graph_pool);

/* For a graph whose death will not be told: it is taken to live until the handle is released. */
void graph_pool_live_with_handle(owner *graph_pool);

/* NULL unless it is a graph pool with a live graph. */
static inline graph_use *live_graphs_of(const owner *any) {
    return any->freeze.graphs ? any->graph_use : NULL;
}

#endif
