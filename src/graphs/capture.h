/* What a call on a capturing stream means. For holders of the pool's lock.
 *
 * A capture is tied to a graph pool, an owner that is frozen while any of its graphs lives. Each
 * stream of the capture gets one of the pool's lanes, and from there on the call is an ordinary one
 * on that timeline: a free serves its own lane at once, and everybody once the graphs have died. */
#ifndef SLUICE_GRAPHS_CAPTURE_H
#define SLUICE_GRAPHS_CAPTURE_H

#include "graphs/state.h"

/* The stream that a call names. */
typedef struct caller {
    capture_state state;
    timeline *line;    /* its timeline; if CAPTURING, its lane; if ruined, as `before_capture` */
    owner *graph_pool; /* if CAPTURING */
    branch *branch;    /* if CAPTURING and unattached */
    bool fences;       /* a free fences it at once, since nobody may later */
    timeline *before_capture; /* if in a capture: its open epoch covers the stream's earlier work */
} caller;

sluice_status identify_caller(pool *self, const driver_scope *scope, CUstream stream,
                              const char *default_tag, caller *who, failure *why);

/* The graph pool of the capture that the stream is in, which is made if there is none yet. */
sluice_status find_graph_pool(pool *self, CUstream stream, const char *default_tag, owner **found,
                              failure *why);

/* The stamp of all that the caller has queued. An unattached stream may be gone by the time anybody
 * looks again, so it is fenced now. */
sluice_status stamp_caller(const caller *who, stamp *queued, failure *why);

/* For a block that is freed or recorded in a capture: sees to it that the stream's work on it from
 * before the capture is waited for too. False if host memory ran out. */
bool cover_work_before_capture(const pool *self, const caller *who, block *live);

/* The captures in which the stream took part are over. */
void note_capture_ended(pool *self, CUstream stream);

/* Whether Sluice has reason to think that a capture is under way. */
sluice_status may_be_capturing(const pool *self, bool *maybe, failure *why);

bool is_lane_of(const owner *graph_pool, stamp point);

sluice_status refuse_if_announced(const pool *self, const owner *graph_pool, failure *why);

#endif
