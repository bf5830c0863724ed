/* Which timeline a stream handle means, for one device. The pool's lock guards all of it but the
 * hints. Calls that take `why` need a driver scope. */
#ifndef SLUICE_ORDER_STREAMS_H
#define SLUICE_ORDER_STREAMS_H

#include "base/check.h"
#include "driver/card.h"
#include "order/timeline.h"

enum { HINT_BITS = 9, HINT_PROBES = 4 };

typedef struct attached_hint {
    _Atomic(CUstream) stream;
    atomic_uint timeline;
} attached_hint;

typedef struct streams {
    const card *card;
    bool deterministic;
    unsigned count;    /* timelines are numbered 1 to count */
    unsigned unhinted; /* attached streams that found no place among the hints */
    uint64_t uses;
    _Alignas(CACHE_LINE) attached_hint hints[(1 << HINT_BITS) + HINT_PROBES];
    timeline *timelines[MAX_TIMELINES];
} streams;

/* NULL and CU_STREAM_LEGACY are one stream. Everything below takes the result of this. */
static inline CUstream canonical_stream(CUstream stream) {
    return stream ? stream : CU_STREAM_LEGACY;
}

static inline size_t first_hint(CUstream stream) {
    return (size_t)(((uintptr_t)stream * 0x9E3779B97F4A7C15U) >> (64 - HINT_BITS));
}

/* The number of an attached stream's timeline, or 0. Without the lock it is only a guess. */
static inline unsigned streams_guess_attached(const streams *self, CUstream stream) {
    const attached_hint *hint = &self->hints[first_hint(stream)];
    for (int probe = 0; probe < HINT_PROBES; probe++) {
        if (atomic_load_explicit(&hint[probe].stream, memory_order_relaxed) == stream)
            return atomic_load_explicit(&hint[probe].timeline, memory_order_relaxed);
    }
    return 0;
}

timeline *streams_search_attached(const streams *self, CUstream stream);

/* The timeline of an attached stream, or NULL. No driver call. */
static inline timeline *streams_attached(streams *self, CUstream stream) {
    timeline *found = self->timelines[streams_guess_attached(self, stream)];
    if (UNLIKELY(!found && self->unhinted))
        found = streams_search_attached(self, stream);
    if (found)
        found->last_used = ++self->uses;
    return found;
}

/* The timeline of a stream that is not attached. It fails if the stream is capturing. */
sluice_status streams_identify(streams *self, const driver_scope *scope, CUstream stream,
                               timeline **found, failure *why);

void streams_attach(streams *self, timeline *identified);

/* Ends the last attachment. The caller has just fenced the stream. */
void streams_detach(streams *self, timeline *attached);

static inline timeline *streams_timeline_of(const streams *self, stamp point) {
    return self->timelines[stamp_timeline(point)];
}

static inline bool streams_is_finished(const streams *self, stamp point) {
    return point == 0 || point <= streams_timeline_of(self, point)->finished;
}

/* Fails with a clear message if the stream is capturing. */
sluice_status streams_refuse_capture(const timeline *line, failure *why);

/* Fences the attached streams that freed memory waits for, and polls every timeline. */
sluice_status streams_fence_and_poll(streams *self, failure *why);

/* Makes `waiter` wait, on the GPU, for another timeline's stamp. */
sluice_status streams_order_behind(streams *self, const timeline *waiter, stamp point,
                                   failure *why);

#endif
