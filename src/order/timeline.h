/* A timeline is Sluice's record of one stream's progress. Work is divided into epochs; a fence, one
 * event, closes an epoch. A timeline outlives its stream and passes to another, and its epochs
 * keep counting, so a stamp never dangles.
 *
 * The pool's lock guards all of it but `open`. Calls that take `why` need a driver scope. */
#ifndef SLUICE_ORDER_TIMELINE_H
#define SLUICE_ORDER_TIMELINE_H

#include "base/size.h"
#include "driver/driver.h"
#include "heap/stamp.h"

#include <stdatomic.h>

/* With this many unfinished, the newest fence is moved forward instead of adding one. */
enum { MAX_FENCES = 16 };

typedef struct fence {
    CUevent event;
    stamp closes;
} fence;

/* The one that a stream-owned timeline serves. As in the allocators that it stands in for, streams
 * are told apart by their handles. */
typedef struct tenant {
    CUstream stream;
    uint64_t thread; /* see thread_of_stream */
    sluice_contract contract;
} tenant;

/* finished <= fenced < open. An unattached stream has wanted > fenced only if it was capturing when
 * it was named, so that it could not be fenced.
 *
 * A lane is a timeline with no stream and no fences. It stands for one branch of a pool's graphs,
 * and finishes when they have all died.
 *
 * A device-wide timeline has no stream either. Its epochs stand for the work of all the device's
 * streams, so only a context fence or a wait for the device closes one. */
typedef struct timeline {
    _Atomic stamp open; /* the stamp of work queued now; caches read it without the lock */
    stamp wanted;       /* the latest that some freed memory waits for */
    stamp fenced;
    stamp finished;     /* the latest that the host has seen finish */
    bool was_capturing; /* when a fence from outside was last tried, so there was none */
    unsigned number;
    /* What its live blocks remember it by: its number and, if it is device-wide, a multiple of
     * MAX_TIMELINES that changes with its tenant. */
    uint32_t label;
    unsigned attachments;
    bool uses_cache; /* its stream, or its tenant's, is attached */
    uint64_t last_used;

    bool is_device_wide;
    bool is_keeper;        /* a lane that keeps older blocks for a pool's graphs */
    bool has_graph_blocks; /* some may be its tenant's for as long as a graph lives */
    uint64_t capture_id;   /* of the last capture that its tenant was seen in */
    tenant tenant;

    CUstream stream; /* NULL for a lane, and if it is device-wide */
    CUcontext context;
    unsigned long long context_id; /* if foreign, and the driver has ids */
    bool foreign_context;          /* not the device's primary one */
    uint64_t identity; /* tells apart the streams that share a handle, or 0 if nothing does */
    unsigned users;    /* calls that have let go of the lock, and need it to stay this stream's */

    fence fences[MAX_FENCES]; /* a ring of the unfinished ones; the events are kept for reuse */
    unsigned oldest_fence, fence_count;
} timeline;

void timeline_init(timeline *self, unsigned number);

static inline stamp timeline_open(const timeline *self) {
    return atomic_load(&self->open);
}

static inline bool timeline_is_lane(const timeline *self) {
    return !self->stream && !self->is_device_wide;
}

/* The handle by which calls name it, or NULL. */
static inline CUstream timeline_handle(const timeline *self) {
    return self->stream ? self->stream : self->tenant.stream;
}

static inline void timeline_want(timeline *self, stamp point) {
    self->wanted = max_u64(self->wanted, point);
}

typedef enum capture_state {
    NOT_CAPTURING,
    CAPTURING,
    CAPTURE_RUINED,
    CAPTURE_ELSEWHERE /* the legacy stream, while a stream that it would wait for is capturing */
} capture_state;

sluice_status timeline_capture_state(const timeline *self, capture_state *state, failure *why);

/* Ends the open epoch with no fence, and returns its stamp. */
static inline stamp timeline_end_epoch(timeline *self) {
    return atomic_fetch_add(&self->open, ONE_EPOCH);
}

/* For an ended epoch that is known to have finished by other means than a fence. */
void timeline_declare_finished(timeline *self, stamp point);

/* After a reset of its context: all its work is over, and its events are gone. */
void timeline_forget_context(timeline *self);
void timeline_forget_events(timeline *self);

/* Whether its stream is sure to be alive, and to be this one, outside a call that names it. */
static inline bool timeline_is_reachable(const timeline *self) {
    return self->attachments || (self->stream == CU_STREAM_LEGACY && !self->foreign_context);
}

/* Whether nothing but a wait for the device, or a context fence, can close its open epoch. */
static inline bool timeline_needs_device(const timeline *self) {
    return !timeline_is_lane(self) && !timeline_is_reachable(self) && !self->foreign_context;
}

/* A lane has no fences, and lends one event to its capture. */
sluice_status timeline_lane_event(timeline *lane, CUevent *event, failure *why);

/* Closes the open epoch. The stream must be alive and not capturing. For a device-wide timeline,
 * context_fence_begin must have succeeded. */
sluice_status timeline_fence(timeline *self, failure *why);

/* The same with no driver scope, which making or querying an event would need. False if it takes
 * that, or the driver fails. */
bool timeline_try_fence(timeline *self);

/* Asks the driver which fences have finished. */
sluice_status timeline_poll(timeline *self, failure *why);

/* Makes the stream wait, on the GPU, until `other` has passed `point`, which must be fenced. */
sluice_status timeline_wait_for(const timeline *self, const timeline *other, stamp point,
                                failure *why);

/* Passes the timeline to another stream, which waits for what is unfinished of the old one's. */
sluice_status timeline_hand_over(timeline *self, CUstream stream, CUcontext context,
                                 bool foreign_context, failure *why);

#endif
