#include "order/owned.h"

#include "order/other_contexts.h"

/* Nothing tells when an unattached stream or a thread ends. So beyond the first number, the least
 * recently used timeline passes to a new tenant if it can. Beyond the second, a new tenant that
 * finds none is served as device-ordered, which is always safe. */
enum { TENANTS_KEPT = 256, MOST_TENANTS = 1024 };

static bool may_change_tenant(const timeline *line) {
    return !line->uses_cache && !line->has_graph_blocks && line->users == 1 &&
           line->wanted <= line->finished;
}

static void change_tenant(timeline *line, tenant next) {
    line->tenant = next;
    line->capture_id = 0;
    line->label += MAX_TIMELINES;
    if (!label_is_device_wide(line->label)) /* it has wrapped */
        line->label += MAX_TIMELINES;
}

static sluice_status find_or_admit(streams *self, tenant wanted, timeline **found, failure *why) {
    unsigned tenants = 0;
    timeline *oldest = NULL;
    for (unsigned number = 1; number <= self->count; number++) {
        *found = self->timelines[number];
        const tenant *its = &(*found)->tenant;
        if (!its->stream)
            continue;
        if (its->stream == wanted.stream && its->thread == wanted.thread &&
            its->contract == wanted.contract)
            return SLUICE_OK;
        tenants++;
        if (may_change_tenant(*found) && (!oldest || (*found)->last_used < oldest->last_used))
            oldest = *found;
    }
    *found = tenants >= TENANTS_KEPT ? oldest : NULL;
    if (!*found && tenants >= MOST_TENANTS) {
        *found = self->anywhere;
        return SLUICE_OK;
    }
    TRY(streams_add_device_wide(self, found, why));
    change_tenant(*found, wanted);
    return SLUICE_OK;
}

sluice_status owned_timeline(streams *self, CUstream stream, sluice_contract contract,
                             timeline **found, failure *why) {
    TRY(streams_add_device_wide(self, &self->unknown, why));
    TRY(streams_add_device_wide(self, &self->anywhere, why));
    *found = self->anywhere;
    if (contract_is_owned(contract))
        TRY(find_or_admit(self, (tenant){stream, thread_of_stream(stream), contract}, found, why));
    (*found)->last_used = ++self->uses;
    return SLUICE_OK;
}

/* A question to the legacy stream would ruin a blocking stream's capture. The per-thread stream
 * then stands in, and a green context is known by having none. */
static sluice_status is_green(const timeline *line, capture_state state, bool *green,
                              failure *why) {
    driver_scope scope;
    TRY(driver_enter(&scope, line->context, why));
    CUgreenCtx context = NULL;
    bool stands_in = state == CAPTURE_ELSEWHERE;
    CUresult result =
        CUDA(cuStreamGetGreenCtx, stands_in ? CU_STREAM_PER_THREAD : line->stream, &context);
    driver_leave(&scope);
    *green = context || (stands_in && result == CUDA_ERROR_INVALID_HANDLE);
    if (*green || result == CUDA_ERROR_NOT_FOUND)
        return SLUICE_OK;
    return driver_status(result, "cuStreamGetGreenCtx", why);
}

/* A created context may also use the blocks of its own device, which need not be this pool's. */
static sluice_status note_at_home(CUcontext context, unsigned long long id, failure *why) {
    driver_scope scope;
    TRY(driver_enter(&scope, context, why));
    CUdevice home = 0;
    sluice_status status = CUDA_STATUS(why, cuCtxGetDevice, &home);
    driver_leave(&scope);
    TRY(status);
    CUcontext primary = NULL;
    TRY(driver_find_primary(home, &primary, why));
    return context == primary || other_contexts_add(context, id, home) ? SLUICE_OK
                                                                       : FAIL_HOST_MEMORY(why);
}

sluice_status owned_note_context(const streams *self, const timeline *line, capture_state state,
                                 failure *why) {
    bool green = false;
    if (!line->foreign_context)
        return SLUICE_OK;
    TRY(is_green(line, state, &green, why));
    if (green)
        return SLUICE_OK;
    unsigned long long id = 0;
    CUresult result = CUDA(cuCtxGetId, line->context, &id);
    if (result != CUDA_ERROR_NOT_FOUND)
        TRY(driver_status(result, "cuCtxGetId", why));
    TRY(note_at_home(line->context, id, why));
    return other_contexts_add(line->context, id, self->card->ordinal) ? SLUICE_OK
                                                                      : FAIL_HOST_MEMORY(why);
}
