#include "order/context_fence.h"

#include "base/lock.h"

static struct {
    lock lock; /* RANK_TABLE. Guards `allowed`, and is held while a fence is recorded. */
    bool allowed;
} permission = {.lock.rank = RANK_TABLE};

void context_fences_allow(bool allowed) {
    lock_acquire(&permission.lock);
    permission.allowed = allowed;
    lock_release(&permission.lock);
}

bool context_fence_begin(void) {
    lock_acquire(&permission.lock);
    if (permission.allowed && driver_version >= FIRST_VERSION_WITH_CONTEXT_FENCES)
        return true;
    lock_release(&permission.lock);
    return false;
}

void context_fence_end(void) {
    lock_release(&permission.lock);
}

sluice_status context_fence_record(CUcontext context, CUevent fence, bool *was_allowed,
                                   failure *why) {
    *was_allowed = context_fence_begin();
    if (!*was_allowed)
        return SLUICE_OK;
    CUresult result = CUDA(cuCtxRecordEvent, context, fence);
    context_fence_end();
    return driver_status(result, "cuCtxRecordEvent", why);
}

bool context_fences_are_allowed(void) {
    bool are_allowed = context_fence_begin();
    if (are_allowed)
        context_fence_end();
    return are_allowed;
}
