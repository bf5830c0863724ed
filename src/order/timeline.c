#include "order/timeline.h"

#include "base/check.h"

void timeline_init(timeline *self, unsigned number) {
    *self = (timeline){
        .number = number, .wanted = number, .fenced = number, .finished = number, .label = number};
    atomic_init(&self->open, number + ONE_EPOCH);
}

/* Events belong to the current context, and so do the default streams. */
static sluice_status enter_context(const timeline *self, driver_scope *scope, failure *why) {
    return self->foreign_context ? driver_enter(scope, self->context, why) : SLUICE_OK;
}

static sluice_status leave_context(const timeline *self, const driver_scope *scope,
                                   sluice_status status) {
    if (self->foreign_context)
        driver_leave(scope);
    return status;
}

static unsigned ring_index(const timeline *self, unsigned age_rank) {
    return (self->oldest_fence + age_rank) % MAX_FENCES;
}

sluice_status timeline_capture_state(const timeline *self, capture_state *state, failure *why) {
    driver_scope scope;
    TRY(enter_context(self, &scope, why));
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = CUDA(cuStreamIsCapturing, self->stream, &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
        *state = CAPTURE_ELSEWHERE;
        return leave_context(self, &scope, SLUICE_OK);
    }
    *state = status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CAPTURING : CAPTURE_RUINED;
    if (status == CU_STREAM_CAPTURE_STATUS_NONE)
        *state = NOT_CAPTURING;
    return leave_context(self, &scope, driver_status(result, "cuStreamIsCapturing", why));
}

static void drop_oldest_fences(timeline *self, unsigned count) {
    self->fence_count -= count;
    self->oldest_fence = self->fence_count ? ring_index(self, count) : 0;
}

void timeline_declare_finished(timeline *self, stamp point) {
    self->finished = max_u64(self->finished, point);
    self->fenced = max_u64(self->fenced, point);
    while (self->fence_count && self->fences[self->oldest_fence].closes <= point)
        drop_oldest_fences(self, 1);
}

void timeline_forget_context(timeline *self) {
    timeline_declare_finished(self, timeline_end_epoch(self));
    timeline_forget_events(self);
}

void timeline_forget_events(timeline *self) {
    for (fence *old = self->fences; old < self->fences + MAX_FENCES; old++)
        old->event = NULL;
}

/* Another context can be reset or destroyed unannounced, and takes its events with it. */
static sluice_status check_foreign_context(timeline *self, failure *why) {
    if (!self->foreign_context)
        return SLUICE_OK;
    unsigned long long id = self->context_id;
    CUresult result = CUDA(cuCtxGetId, self->context, &id);
    if (id != self->context_id || driver_says_context_is_gone(result))
        timeline_forget_context(self);
    self->context_id = id;
    if (result == CUDA_ERROR_NOT_FOUND || driver_says_context_is_gone(result))
        return SLUICE_OK;
    return driver_status(result, "cuCtxGetId", why);
}

sluice_status timeline_lane_event(timeline *lane, CUevent *event, failure *why) {
    if (!lane->fences[0].event)
        TRY(CUDA_STATUS(why, cuEventCreate, &lane->fences[0].event, CU_EVENT_DISABLE_TIMING));
    *event = lane->fences[0].event;
    return SLUICE_OK;
}

static sluice_status record(timeline *self, fence *into, failure *why) {
    if (!into->event)
        TRY(CUDA_STATUS(why, cuEventCreate, &into->event, CU_EVENT_DISABLE_TIMING));
    /* The epoch ends first, so a free that still saw it had queued its work before the event. */
    stamp closing = timeline_end_epoch(self);
    TRY(self->is_device_wide ? CUDA_STATUS(why, cuCtxRecordEvent, self->context, into->event)
                             : CUDA_STATUS(why, cuEventRecord, into->event, self->stream));
    into->closes = self->fenced = closing;
    self->was_capturing = false;
    return SLUICE_OK;
}

sluice_status timeline_fence(timeline *self, failure *why) {
    TRY(check_foreign_context(self, why));
    if (self->fence_count == MAX_FENCES)
        TRY(timeline_poll(self, why));
    unsigned rank = self->fence_count < MAX_FENCES ? self->fence_count : MAX_FENCES - 1;
    driver_scope scope;
    TRY(enter_context(self, &scope, why));
    sluice_status status = record(self, &self->fences[ring_index(self, rank)], why);
    if (status == SLUICE_OK)
        self->fence_count = rank + 1;
    return leave_context(self, &scope, status);
}

bool timeline_try_fence(timeline *self) {
    failure ignored;
    fence *next = &self->fences[ring_index(self, self->fence_count)];
    if (self->fence_count == MAX_FENCES || !next->event ||
        record(self, next, &ignored) != SLUICE_OK)
        return false;
    self->fence_count++;
    return true;
}

/* If the fence of this rank has finished, drops it and the older ones. */
static sluice_status try_to_pass(timeline *self, unsigned rank, bool *passed, failure *why) {
    const fence *asked = &self->fences[ring_index(self, rank)];
    CUresult result = CUDA(cuEventQuery, asked->event);
    *passed = result == CUDA_SUCCESS;
    if (self->foreign_context &&
        driver_says_context_is_gone(result)) { /* on a driver with no ids */
        timeline_forget_context(self);
        return SLUICE_OK;
    }
    if (!*passed)
        return result == CUDA_ERROR_NOT_READY ? SLUICE_OK
                                              : driver_status(result, "cuEventQuery", why);
    self->finished = asked->closes;
    drop_oldest_fences(self, rank + 1);
    return SLUICE_OK;
}

sluice_status timeline_poll(timeline *self, failure *why) {
    bool passed = false;
    if (self->fence_count > 0)
        TRY(check_foreign_context(self, why));
    if (self->fence_count > 0)
        TRY(try_to_pass(self, self->fence_count - 1, &passed, why));
    for (passed = true; passed && self->fence_count > 1;)
        TRY(try_to_pass(self, 0, &passed, why));
    return SLUICE_OK;
}

sluice_status timeline_wait_for(const timeline *self, const timeline *other, stamp point,
                                failure *why) {
    if (point <= other->finished)
        return SLUICE_OK;
    CHECK(point <= other->fenced);
    unsigned rank = 0;
    while (other->fences[ring_index(other, rank)].closes < point)
        rank++;
    driver_scope scope;
    TRY(enter_context(self, &scope, why));
    CUevent event = other->fences[ring_index(other, rank)].event;
    return leave_context(self, &scope, CUDA_STATUS(why, cuStreamWaitEvent, self->stream, event, 0));
}

sluice_status timeline_hand_over(timeline *self, CUstream stream, CUcontext context,
                                 bool foreign_context, failure *why) {
    CHECK(self->attachments == 0);
    timeline heir = {.stream = stream, .context = context, .foreign_context = foreign_context};
    TRY(check_foreign_context(self, why));
    if (foreign_context) {
        CUresult result = CUDA(cuCtxGetId, context, &heir.context_id);
        if (result != CUDA_ERROR_NOT_FOUND)
            TRY(driver_status(result, "cuCtxGetId", why));
    }
    TRY(timeline_wait_for(&heir, self, self->fenced, why));
    if (context != self->context) {
        CHECK(self->fence_count == 0);
        for (fence *old = self->fences; old < self->fences + MAX_FENCES; old++) {
            if (old->event)
                (void)CUDA(cuEventDestroy_v2, old->event);
            old->event = NULL;
        }
    }
    self->stream = stream;
    self->context = context;
    self->context_id = heir.context_id;
    self->foreign_context = foreign_context;
    return SLUICE_OK;
}
