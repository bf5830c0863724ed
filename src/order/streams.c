#include "order/streams.h"

#include "order/context_fence.h"
#include "order/other_contexts.h"

/* Nothing tells when an unattached stream dies, so beyond this many the least recently used gives
 * up its timeline, if its work has finished. Under `deterministic` that must not be asked: more
 * are kept, and the heir waits for the old stream. */
enum { UNATTACHED_KEPT = 32, UNATTACHED_KEPT_DETERMINISTIC = 256 };

static bool is_default_stream(CUstream stream) {
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

uint64_t thread_of_stream(CUstream stream) {
    static _Atomic uint64_t last;
    static _Thread_local uint64_t serial;
    if (stream != CU_STREAM_PER_THREAD)
        return 0;
    if (!serial)
        serial = atomic_fetch_add(&last, 1) + 1;
    return serial;
}

sluice_status streams_refuse_state(CUstream stream, capture_state state, failure *why) {
    static const char *const doing[] = {[CAPTURING] = "capturing a graph",
                                        [CAPTURE_RUINED] = "in a graph capture that has failed",
                                        [CAPTURE_ELSEWHERE] =
                                            "tied to a stream that is capturing a graph"};
    if (state == NOT_CAPTURING)
        return SLUICE_OK;
    return FAIL(why, SLUICE_INVALID_STATE, "this cannot be done while stream %p is %s",
                (void *)stream, doing[state]);
}

sluice_status streams_refuse_capture(const timeline *line, failure *why) {
    capture_state state = NOT_CAPTURING;
    TRY(timeline_capture_state(line, &state, why));
    return streams_refuse_state(line->stream, state, why);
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
                              capture_state *state, failure *why) {
    if (is_default_stream(who->stream)) {
        TRY(find_default_context(self, scope, &who->context, why));
        who->foreign_context = who->context != self->card->context;
        who->identity = thread_of_stream(who->stream) + 1;
        return timeline_capture_state(who, state, why);
    }
    TRY(timeline_capture_state(who, state, why));
    if (*state != NOT_CAPTURING) /* asking for its id would ruin the capture */
        return SLUICE_OK;
    unsigned long long id = 0;
    CUresult result = CUDA(cuStreamGetId, who->stream, &id);
    if (result == CUDA_ERROR_NOT_FOUND)
        return CUDA_STATUS(why, cuStreamGetCtx, who->stream, &who->context);
    who->identity = id + 1;
    return driver_status(result, "cuStreamGetId", why);
}

static bool has_id(CUstream stream, uint64_t identity) {
    return identity && !is_default_stream(stream);
}

static timeline *find_known(const streams *self, CUstream stream, uint64_t identity,
                            CUcontext context) {
    if (has_id(stream, identity)) {
        timeline *line = timeline_with_key(&self->identified, identity);
        return line && line->stream == stream ? line : NULL;
    }
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->stream == stream && line->identity == identity &&
            (!context || line->context == context))
            return line;
    }
    return NULL;
}

timeline *streams_recognise(streams *self, CUstream stream) {
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    unsigned long long id = 0;
    if (is_default_stream(stream) || !driver.cuStreamGetId ||
        CUDA(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS ||
        status != CU_STREAM_CAPTURE_STATUS_NONE || CUDA(cuStreamGetId, stream, &id) != CUDA_SUCCESS)
        return NULL;
    timeline *line = find_known(self, stream, id + 1, NULL);
    if (!line || line->foreign_context || line->wanted > line->fenced)
        return NULL;
    line->last_used = ++self->uses;
    return line;
}

static bool is_older(const timeline *line, const timeline *other) {
    return !other || line->last_used < other->last_used;
}

/* Sets *old to a timeline to hand over, or to NULL if a new one is better. */
static sluice_status find_replaceable(streams *self, CUcontext context, timeline **old,
                                      failure *why) {
    unsigned unattached = 0;
    for (unsigned number = 1; number <= self->count; number++)
        unattached += self->timelines[number]->stream && !self->timelines[number]->attachments;
    *old = NULL;
    bool is_full = self->count == MAX_TIMELINES - 1;
    if (!is_full &&
        unattached < (self->deterministic ? UNATTACHED_KEPT_DETERMINISTIC : UNATTACHED_KEPT))
        return SLUICE_OK;

    timeline *oldest_here = NULL;
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->attachments || line->users || line->wanted > line->fenced)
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
        return FAIL(why, SLUICE_UNSUPPORTED,
                    "device %d has more than %d attached streams and live graphs",
                    self->card->ordinal, MAX_TIMELINES - 1);
    *added = calloc_lines(sizeof(timeline));
    if (!*added)
        return FAIL_HOST_MEMORY(why);
    timeline_init(*added, ++self->count);
    self->timelines[self->count] = *added;
    return SLUICE_OK;
}

static sluice_status admit(streams *self, timeline *who, bool may_wait, timeline **admitted,
                           failure *why) {
    if (!who->context)
        TRY(CUDA_STATUS(why, cuStreamGetCtx, who->stream, &who->context));
    if (!map_reserve(&self->identified, sizeof(keyed_timeline)))
        return FAIL_HOST_MEMORY(why);
    if (may_wait)
        TRY(find_replaceable(self, who->context, admitted, why));
    if (!*admitted)
        TRY(add_timeline(self, admitted, why));
    timeline *line = *admitted;
    TRY(timeline_hand_over(line, who->stream, who->context, who->context != self->card->context,
                           why));
    keyed_timeline *former = map_find(&self->identified, line->identity);
    if (former && former->line == line)
        map_remove(&self->identified, former);
    line->identity = who->identity;
    keyed_timeline entry = {line->identity, line};
    if (has_id(line->stream, line->identity))
        (void)map_put(&self->identified, &entry, sizeof entry); /* room was reserved */
    return SLUICE_OK;
}

sluice_status streams_identify(streams *self, const driver_scope *scope, CUstream stream,
                               timeline **found, capture_state *state, failure *why) {
    timeline who = {.stream = stream};
    TRY(describe(self, scope, &who, state, why));
    if (*state == CAPTURING || *state == CAPTURE_RUINED)
        return SLUICE_OK;
    timeline *line = find_known(self, stream, who.identity, who.context);
    if (!line)
        TRY(admit(self, &who, *state == NOT_CAPTURING, &line, why));
    else if (!line->identity) /* the handle may mean a new stream by now */
        TRY(timeline_wait_for(line, line, line->fenced, why));
    else if (line->wanted > line->fenced &&
             *state == NOT_CAPTURING) /* it was capturing when it was last named */
        TRY(timeline_fence(line, why));
    line->last_used = ++self->uses;
    *found = line;
    return SLUICE_OK;
}

sluice_status streams_identify_outside_capture(streams *self, const driver_scope *scope,
                                               CUstream stream, timeline **found, failure *why) {
    capture_state state = NOT_CAPTURING;
    TRY(streams_identify(self, scope, stream, found, &state, why));
    return streams_refuse_state(stream, state, why);
}

sluice_status streams_add_lane(streams *self, timeline **lane, failure *why) {
    *lane = NULL;
    for (unsigned number = 1; number <= self->count && !*lane; number++) {
        timeline *line = self->timelines[number];
        if (!line->stream && !line->users && line->fence_count == 0)
            *lane = line;
    }
    if (!*lane)
        TRY(add_timeline(self, lane, why));
    (*lane)->users = 1;
    return SLUICE_OK;
}

sluice_status streams_add_device_wide(streams *self, timeline **line, failure *why) {
    if (*line)
        return SLUICE_OK;
    TRY(add_timeline(self, line, why));
    (*line)->is_device_wide = true;
    (*line)->context = self->card->context;
    (*line)->label += MAX_TIMELINES;
    (*line)->users = 1; /* so that it never passes to a stream, or becomes a lane */
    return SLUICE_OK;
}

sluice_status streams_before_capture(streams *self, CUstream stream, timeline **found,
                                     failure *why) {
    *found = NULL;
    /* A timeline that waits for a dead stream cannot be handed over, so not too many may. */
    for (unsigned number = 1; number <= self->count && self->count < MAX_TIMELINES / 4; number++) {
        timeline *line = self->timelines[number];
        bool may_be_it =
            line->stream == stream && line->identity && !line->foreign_context &&
            (stream != CU_STREAM_PER_THREAD || line->identity == thread_of_stream(stream) + 1);
        if (may_be_it && (!*found || is_older(*found, line)))
            *found = line;
    }
    if (*found)
        return SLUICE_OK;
    TRY(streams_add_device_wide(self, &self->unknown, why));
    *found = self->unknown;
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

static bool make_findable(streams *self, timeline *line) {
    attached_hint *hint = find_hint(self, line->stream, NULL);
    keyed_timeline entry = {(uintptr_t)line->stream, line};
    if (!hint)
        return map_put(&self->unhinted, &entry, sizeof entry);
    atomic_store(&hint->timeline, line->number);
    atomic_store(&hint->stream, line->stream);
    return true;
}

sluice_status streams_attach(streams *self, timeline *identified, failure *why) {
    if (!identified->attachments && !make_findable(self, identified))
        return FAIL_HOST_MEMORY(why);
    identified->attachments++;
    identified->uses_cache = true;
    return SLUICE_OK;
}

void streams_detach(streams *self, timeline *attached) {
    attached->attachments = 0;
    attached->uses_cache = false;
    attached_hint *hint = find_hint(self, attached->stream, attached->stream);
    if (hint)
        atomic_store(&hint->stream, NULL);
    else
        map_remove(&self->unhinted, map_find(&self->unhinted, (uintptr_t)attached->stream));
}

uint64_t streams_reading_devices(const streams *self) {
    uint64_t devices = (uint64_t)1 << self->card->ordinal;
    for (unsigned i = 0; i < self->card->peer_count; i++)
        devices |= (uint64_t)1 << self->card->peers[i].ordinal;
    return self->anywhere ? devices : 0;
}

static sluice_status fence_context_if_allowed(const streams *self, timeline *line, failure *why) {
    if (!context_fence_begin())
        return SLUICE_OK;
    /* Another context's streams may use these blocks too, and the fence would not cover them. */
    bool covers_all =
        !self->card->peer_count && !other_contexts_exist(streams_reading_devices(self));
    sluice_status status = covers_all ? timeline_fence(line, why) : SLUICE_OK;
    context_fence_end();
    return status;
}

/* An attached stream should not be capturing unannounced, but if it is, its capture is spared. */
static sluice_status fence_from_outside(const streams *self, timeline *line, failure *why) {
    if (line->is_device_wide)
        return fence_context_if_allowed(self, line, why);
    if (!timeline_is_reachable(line) || self->captures_announced)
        return SLUICE_OK;
    capture_state state = NOT_CAPTURING;
    TRY(timeline_capture_state(line, &state, why));
    line->was_capturing = state != NOT_CAPTURING;
    return line->was_capturing ? SLUICE_OK : timeline_fence(line, why);
}

sluice_status streams_fence_and_poll(streams *self, failure *why) {
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->wanted > line->fenced)
            TRY(fence_from_outside(self, line, why));
        TRY(timeline_poll(line, why));
    }
    return SLUICE_OK;
}

sluice_status streams_fence_attached(streams *self, failure *why) {
    for (unsigned number = 1; number <= self->count; number++) {
        timeline *line = self->timelines[number];
        if (line->attachments || line->wanted > line->fenced)
            TRY(fence_from_outside(self, line, why));
    }
    return SLUICE_OK;
}

sluice_status streams_order_behind(streams *self, const timeline *waiter, stamp point,
                                   failure *why) {
    timeline *other = streams_timeline_of(self, point);
    if (point > other->fenced)
        TRY(fence_from_outside(self, other, why));
    if (point > other->fenced)
        return FAIL(why, SLUICE_INVALID_STATE,
                    "the memory is still in use by a graph, or by a stream that is capturing one");
    return timeline_wait_for(waiter, other, point, why);
}

static sluice_status is_idle(timeline *line, bool *idle, failure *why) {
    TRY(timeline_poll(line, why));
    *idle = line->fence_count == 0;
    if (!*idle || !timeline_is_reachable(line) || line->foreign_context)
        return SLUICE_OK;
    capture_state state = NOT_CAPTURING;
    TRY(timeline_capture_state(line, &state, why));
    *idle = state == NOT_CAPTURING && CUDA(cuStreamQuery, line->stream) == CUDA_SUCCESS;
    return SLUICE_OK;
}

sluice_status streams_are_idle(streams *self, bool *are_idle, failure *why) {
    *are_idle = !self->captures_announced;
    for (unsigned number = 1; *are_idle && number <= self->count; number++)
        TRY(is_idle(self->timelines[number], are_idle, why));
    return SLUICE_OK;
}

bool streams_have_unfenceable_work(const streams *self) {
    for (unsigned number = 1; number <= self->count; number++) {
        const timeline *line = self->timelines[number];
        if (line->wanted > line->fenced && timeline_needs_device(line))
            return true;
    }
    return false;
}

static bool is_in_other_context(const timeline *line, CUcontext context) {
    return line->foreign_context && line->context == context;
}

bool streams_know_context(const streams *self, CUcontext context) {
    for (unsigned number = 1; number <= self->count; number++) {
        if (is_in_other_context(self->timelines[number], context))
            return true;
    }
    return other_contexts_include(streams_reading_devices(self), context);
}

void streams_forget_context(streams *self, CUcontext context) {
    for (unsigned number = 1; number <= self->count; number++) {
        if (is_in_other_context(self->timelines[number], context))
            timeline_forget_context(self->timelines[number]);
    }
}
