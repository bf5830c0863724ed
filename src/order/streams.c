#include "order/streams.h"

#include "base/array.h"

/* Nothing tells when an unattached stream dies, so beyond this many the least recently used gives
 * up its timeline, if its work has finished. Under `deterministic` that must not be asked: more
 * are kept, and the heir waits for the old stream. */
enum { UNATTACHED_KEPT = 32, UNATTACHED_KEPT_DETERMINISTIC = 256 };

static bool is_default_stream(CUstream stream) {
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/* Unlike a thread id, never used twice. */
static uint64_t thread_serial(void) {
    static _Atomic uint64_t last;
    static _Thread_local uint64_t serial;
    if (!serial)
        serial = atomic_fetch_add(&last, 1) + 1;
    return serial;
}

timeline *streams_search_attached(const streams *self, CUstream stream) {
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->attachments && line->stream == stream)
            return line;
    }
    return NULL;
}

sluice_status streams_refuse_capture(const timeline *line, failure *why) {
    bool capturing = false;
    TRY(timeline_is_capturing(line, &capturing, why));
    if (capturing)
        return FAIL(why, SLUICE_UNSUPPORTED,
                    "stream %p is part of a CUDA graph capture, which Sluice does not support: "
                    "allocate before the capture begins, and free after it ends",
                    (void *)line->stream);
    return SLUICE_OK;
}

/* A default stream is the caller's context's if that is on this device, else the primary one's. */
static sluice_status find_default_context(const streams *self, const driver_scope *scope,
                                          CUcontext *context, failure *why) {
    *context = self->card->context;
    if (!scope->callers_context || scope->callers_context == *context)
        return SLUICE_OK;
    driver_scope callers;
    TRY(driver_enter(&callers, scope->callers_context, why));
    CUdevice device = 0;
    sluice_status status = CUDA_STATUS(why, cuCtxGetDevice, &device);
    driver_leave(&callers);
    if (status == SLUICE_OK && device == self->card->device)
        *context = scope->callers_context;
    return status;
}

/* Fills in who the stream is. With a stream id the context is left NULL: the id says enough. */
static sluice_status describe(const streams *self, const driver_scope *scope, timeline *who,
                              failure *why) {
    if (is_default_stream(who->stream)) {
        TRY(find_default_context(self, scope, &who->context, why));
        who->foreign_context = who->context != self->card->context;
        who->identity = who->stream == CU_STREAM_PER_THREAD ? thread_serial() : 1;
        return streams_refuse_capture(who, why);
    }
    TRY(streams_refuse_capture(who, why)); /* first, since asking for its id ruins a capture */
    unsigned long long id = 0;
    CUresult result = CUDA(cuStreamGetId, who->stream, &id);
    if (result == CUDA_ERROR_NOT_FOUND)
        return CUDA_STATUS(why, cuStreamGetCtx, who->stream, &who->context);
    who->identity = id + 1;
    return driver_status(result, "cuStreamGetId", why);
}

static timeline *find_known(const streams *self, const timeline *who) {
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->stream == who->stream && line->identity == who->identity &&
            (!who->context || line->context == who->context))
            return line;
    }
    return NULL;
}

static bool is_older(const timeline *line, const timeline *other) {
    return !other || line->last_used < other->last_used;
}

/* Sets *old to a timeline to hand over, or to NULL if a new one is better. */
static sluice_status find_replaceable(streams *self, CUcontext context, timeline **old,
                                      failure *why) {
    unsigned unattached = 0;
    for (unsigned number = 1; number <= self->count; number++)
        unattached += !self->timelines[number]->attachments;
    *old = NULL;
    bool is_full = self->count == MAX_TIMELINES - 1;
    if (!is_full &&
        unattached < (self->deterministic ? UNATTACHED_KEPT_DETERMINISTIC : UNATTACHED_KEPT))
        return SLUICE_OK;

    timeline *oldest_here = NULL;
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->attachments || line->users)
            continue;
        if (line->context == context && is_older(line, oldest_here))
            oldest_here = line;
        if (!self->deterministic && is_older(line, *old)) {
            TRY(timeline_poll(line, why));
            *old = line->fence_count == 0 ? line : *old;
        }
    }
    if (!*old && (is_full || self->deterministic))
        *old = oldest_here;
    return SLUICE_OK;
}

static sluice_status add_timeline(streams *self, timeline **added, failure *why) {
    if (self->count == MAX_TIMELINES - 1)
        return FAIL(why, SLUICE_UNSUPPORTED, "more than %d streams are attached to device %d",
                    MAX_TIMELINES - 1, self->card->ordinal);
    *added = calloc_lines(sizeof(timeline));
    if (!*added)
        return FAIL_HOST_MEMORY(why);
    timeline_init(*added, ++self->count);
    self->timelines[self->count] = *added;
    return SLUICE_OK;
}

static sluice_status admit(streams *self, timeline *who, timeline **admitted, failure *why) {
    if (!who->context)
        TRY(CUDA_STATUS(why, cuStreamGetCtx, who->stream, &who->context));
    TRY(find_replaceable(self, who->context, admitted, why));
    if (!*admitted)
        TRY(add_timeline(self, admitted, why));
    TRY(timeline_hand_over(*admitted, who->stream, who->context,
                           who->context != self->card->context, why));
    (*admitted)->identity = who->identity;
    return SLUICE_OK;
}

sluice_status streams_identify(streams *self, const driver_scope *scope, CUstream stream,
                               timeline **found, failure *why) {
    timeline who = {.stream = stream};
    TRY(describe(self, scope, &who, why));
    timeline *line = find_known(self, &who);
    if (!line)
        TRY(admit(self, &who, &line, why));
    else if (!line->identity) /* the handle may mean a new stream by now */
        TRY(timeline_wait_for(line, line, line->fenced, why));
    line->last_used = ++self->uses;
    *found = line;
    return SLUICE_OK;
}

static attached_hint *find_hint(streams *self, CUstream stream, CUstream holding) {
    attached_hint *hint = &self->hints[first_hint(stream)];
    for (int probe = 0; probe < HINT_PROBES; probe++) {
        if (atomic_load(&hint[probe].stream) == holding)
            return &hint[probe];
    }
    return NULL;
}

void streams_attach(streams *self, timeline *identified) {
    if (identified->attachments++ > 0)
        return;
    attached_hint *hint = find_hint(self, identified->stream, NULL);
    if (!hint) {
        self->unhinted++;
        return;
    }
    atomic_store(&hint->timeline, identified->number);
    atomic_store(&hint->stream, identified->stream);
}

void streams_detach(streams *self, timeline *attached) {
    attached->attachments = 0;
    attached_hint *hint = find_hint(self, attached->stream, attached->stream);
    if (hint)
        atomic_store(&hint->stream, NULL);
    else
        self->unhinted--;
}

sluice_status streams_fence_and_poll(streams *self, failure *why) {
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->wanted > line->fenced) {
            CHECK(line->attachments);
            bool capturing = false;
            TRY(timeline_is_capturing(line, &capturing, why));
            if (!capturing)
                TRY(timeline_fence(line, why));
        }
        TRY(timeline_poll(line, why));
    }
    return SLUICE_OK;
}

sluice_status streams_order_behind(streams *self, const timeline *waiter, stamp point,
                                   failure *why) {
    timeline *other = streams_timeline_of(self, point);
    if (point > other->fenced) {
        TRY(streams_refuse_capture(other, why));
        TRY(timeline_fence(other, why));
    }
    return timeline_wait_for(waiter, other, point, why);
}
