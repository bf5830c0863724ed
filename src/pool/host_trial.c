#include "pool/host_trial.h"

#include "base/clock.h"
#include "order/context_fence.h"
#include "pool/context.h"

#define PATIENCE_WITH_WORK (2 * SECOND)

static sluice_status run_trial(pool *self, failure *why) {
    host_tier *host = &self->tier.host;
    lock_release(&self->lock);
    failure cause;
    sluice_status status = host_pages_try_kernel(&self->tier.card, host->kind, &cause);
    lock_acquire(&self->lock);
    host->is_past_trial |= status == SLUICE_OK;
    if (status == SLUICE_OK || status == SLUICE_OUT_OF_MEMORY)
        return SLUICE_OK; /* with no room even for the trial, the next spill makes it */
    return FAIL(why, SLUICE_DRIVER_ERROR,
                "device %d is full and cannot spill, as a kernel has failed to use a host page: "
                "%.500s",
                self->tier.card.ordinal, cause.message);
}

sluice_status host_trial_pass(pool *self, failure *why) {
    if (self->tier.host.is_past_trial)
        return SLUICE_OK; /* an allocation has made it while the caller drained the device */
    self->host_waits++;
    return run_trial(self, why);
}

static sluice_status look_for_idleness(pool *self, CUevent fence, bool *is_idle, failure *why) {
    TRY(streams_are_idle(&self->streams, is_idle, why));
    CUresult result = CUDA(cuEventQuery, fence);
    *is_idle &= result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? SLUICE_OK : driver_status(result, "cuEventQuery", why);
}

static sluice_status await_idle_device(pool *self, bool *is_idle, failure *why) {
    CUevent fence = NULL;
    TRY(CUDA_STATUS(why, cuEventCreate, &fence, CU_EVENT_DISABLE_TIMING));
    unsigned resets = self->tier.card.resets;
    uint64_t deadline = clock_now() + PATIENCE_WITH_WORK;
    sluice_status status = SLUICE_OK;
    while (status == SLUICE_OK && !*is_idle && clock_now() < deadline) {
        /* Without a fence the event stays finished, and only the known streams count. */
        bool is_fenced = false;
        status = context_fence_record(self->tier.card.context, fence, &is_fenced, why);
        lock_release(&self->lock);
        clock_sleep_for_gpu(MILLISECOND);
        lock_acquire(&self->lock);
        bool was_reset = false;
        if (status == SLUICE_OK)
            status = card_was_reset(&self->tier.card, &was_reset, why);
        /* A reset takes the event with it, even if another thread has revived the pool since. */
        if (was_reset || self->tier.card.resets != resets)
            return FAIL(why, SLUICE_INVALID_STATE, "device %d was reset during an allocation",
                        self->tier.card.ordinal);
        if (status == SLUICE_OK)
            status = look_for_idleness(self, fence, is_idle, why);
    }
    CUDA_CLEAN_UP(cuEventDestroy_v2, fence);
    return status;
}

sluice_status host_trial_pass_when_idle(pool *self, failure *why) {
    host_tier *host = &self->tier.host;
    /* A device never looks idle during a capture, which may be the caller's own. */
    if (host->is_past_trial || self->streams.captures_announced)
        return SLUICE_OK;
    self->host_waits++;
    bool is_idle = false;
    TRY(await_idle_device(self, &is_idle, why));
    host->is_past_trial |= !is_idle;
    return host->is_past_trial ? SLUICE_OK : run_trial(self, why);
}
