/* Which timeline a stream handle means, for one device. The pool's lock guards all of it but the
 * hints. Calls that take `why` need a driver scope. */
#ifndef SLUICE_ORDER_STREAMS_H
#define SLUICE_ORDER_STREAMS_H

#include "base/array.h"
#include "base/check.h"
#include "base/map.h"
#include "driver/card.h"
#include "order/timeline.h"

enum { HINT_BITS = 9, HINT_PROBES = 4 };

typedef struct attached_hint {
    _Atomic(CUstream) stream;
    atomic_uint timeline;
} attached_hint;

typedef struct keyed_timeline {
    uint64_t key;
    timeline *line;
} keyed_timeline;

typedef struct streams {
    const card *card;
    bool deterministic;
    unsigned count; /* timelines are numbered 1 to count */
    /* Of keyed_timeline: the attached streams that found no place among the hints, by their
     * handles, and the streams that have an id, by `identity`. */
    map unhinted, identified;
    /* While not 0, any attached stream may be capturing, so none is touched from outside. */
    unsigned captures_announced;
    bool has_unannounced_captures; /* one has been met, and not yet seen to have ended */
    uint64_t uses;
    /* Device-wide, and made when first needed. The first is of work that no stream can be named
     * for. Device-ordered requests are made on the second, where nothing is ever freed. */
    timeline *unknown, *anywhere;
    _Alignas(CACHE_LINE) attached_hint hints[(1 << HINT_BITS) + HINT_PROBES];
    timeline *timelines[MAX_TIMELINES];
} streams;

/* NULL and CU_STREAM_LEGACY are one stream. Everything below takes the result of this. */
static inline CUstream canonical_stream(CUstream stream) {
    return stream ? stream : CU_STREAM_LEGACY;
}

/* For the per-thread stream, a number that no other thread ever has; for any other, 0. */
uint64_t thread_of_stream(CUstream stream);

static inline size_t first_hint(CUstream stream) {
    return (size_t)(((uintptr_t)stream * 0x9E3779B97F4A7C15U) >> (64 - HINT_BITS));
}

/* The number of an attached stream's timeline, or 0. Without the lock it is only a guess. */
static inline unsigned streams_guess_attached(const streams *self, CUstream stream) {
    const attached_hint *hint = &self->hints[first_hint(stream)];
#pragma GCC unroll 4
    for (int probe = 0; probe < HINT_PROBES; probe++) {
        if (LIKELY(atomic_load_explicit(&hint[probe].stream, memory_order_relaxed) == stream))
            return atomic_load_explicit(&hint[probe].timeline, memory_order_relaxed);
    }
    return 0;
}

static inline timeline *timeline_with_key(const map *timelines, uint64_t key) {
    const keyed_timeline *found = map_find(timelines, key);
    return found ? found->line : NULL;
}

/* The timeline of an attached stream, or NULL. No driver call. */
static inline timeline *streams_attached(streams *self, CUstream stream) {
    timeline *found = self->timelines[streams_guess_attached(self, stream)];
    if (UNLIKELY(!found && self->unhinted.count))
        found = timeline_with_key(&self->unhinted, (uintptr_t)stream);
    if (found)
        found->last_used = ++self->uses;
    return found;
}

/* The same for a caller whose context is known, or NULL. Each context has a legacy stream of its
 * own, and only one of them can be the attached one. */
static inline timeline *streams_attached_in(streams *self, CUstream stream, CUcontext current) {
    timeline *found = streams_attached(self, stream);
    return found && stream == CU_STREAM_LEGACY && current && current != found->context ? NULL
                                                                                       : found;
}

/* The timeline that was guessed, if the guess holds and no capture is announced; else NULL. */
static inline timeline *streams_confirm_attached(streams *self, unsigned guess, CUstream stream) {
    timeline *line = self->timelines[guess];
    if (UNLIKELY(!line->attachments || line->stream != stream || self->captures_announced))
        return NULL;
    line->last_used = ++self->uses;
    return line;
}

/* The timeline of an unattached stream that was named before, is not capturing and is owed no
 * fence; else NULL. It needs no driver scope: a stream with a known id has outlived any reset. */
timeline *streams_recognise(streams *self, CUstream stream);

/* The timeline of a stream that is not attached. *found is not set if it is itself in a capture. */
sluice_status streams_identify(streams *self, const driver_scope *scope, CUstream stream,
                               timeline **found, capture_state *state, failure *why);

/* The same, for calls that cannot be made on a capturing stream. */
sluice_status streams_identify_outside_capture(streams *self, const driver_scope *scope,
                                               CUstream stream, timeline **found, failure *why);

/* A timeline whose open epoch covers what an unattached stream queued before its capture began.
 * That work cannot be fenced now, nor can the stream be asked who it is. So this is the timeline
 * last seen with the handle, which is fenced if the same stream is named again; or else `unknown`.
 * Failing that, only a wait for the whole context finishes it. */
sluice_status streams_before_capture(streams *self, CUstream stream, timeline **found,
                                     failure *why);

/* A lane is in use while its `users` is not 0. It starts with 1. */
sluice_status streams_add_lane(streams *self, timeline **lane, failure *why);

/* Sets *line to a new device-wide timeline, unless it is one already. It needs no driver scope. */
sluice_status streams_add_device_wide(streams *self, timeline **line, failure *why);

sluice_status streams_attach(streams *self, timeline *identified, failure *why);

/* Ends the last attachment. The caller has just fenced the stream. */
void streams_detach(streams *self, timeline *attached);

static inline timeline *streams_timeline_of(const streams *self, stamp point) {
    return self->timelines[stamp_timeline(point)];
}

static inline bool streams_is_finished(const streams *self, stamp point) {
    return point == 0 || point <= streams_timeline_of(self, point)->finished;
}

/* Whether a fence covers the stamp, or can be made to from outside a call on its stream. */
static inline bool streams_can_wait_for(const streams *self, stamp point) {
    const timeline *line = streams_timeline_of(self, point);
    return point <= line->fenced ||
           (timeline_is_reachable(line) && !line->was_capturing && !self->captures_announced);
}

/* These fail with a clear message if the stream is capturing. */
sluice_status streams_refuse_state(CUstream stream, capture_state state, failure *why);
sluice_status streams_refuse_capture(const timeline *line, failure *why);

/* Fences what freed memory waits for, where that can be done from outside, and polls every
 * timeline. */
sluice_status streams_fence_and_poll(streams *self, failure *why);

/* Closes the open epoch of every attached stream, unless a capture is announced. */
sluice_status streams_fence_attached(streams *self, failure *why);

/* Makes `waiter` wait, on the GPU, for another timeline's stamp. */
sluice_status streams_order_behind(streams *self, const timeline *waiter, stamp point,
                                   failure *why);

/* Whether the streams that Sluice knows have finished their work, and none is being captured. */
sluice_status streams_are_idle(streams *self, bool *are_idle, failure *why);

/* The devices whose other contexts a wait must cover, as a set of bits. There are none until a
 * block is allocated under a contract that lets any stream read it. */
uint64_t streams_reading_devices(const streams *self);

/* Whether this context, which is not the primary one, may have used a block. */
bool streams_know_context(const streams *self, CUcontext context);

/* Such a context is about to end, with its events, and its work has finished. */
void streams_forget_context(streams *self, CUcontext context);

/* Whether freed memory waits for work that no fence covers, and a wait for the device would. */
bool streams_have_unfenceable_work(const streams *self);

#endif
