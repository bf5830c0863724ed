/* The stand-ins that make a context or make one current. */
#include "context_calls.h"

#include "base/context_size.h"
#include "base/private.h"
#include "bypass.h"
#include "devices.h"
#include "gate.h"
#include "session.h"

#include <stdatomic.h>

static atomic_bool may_have_missed_one;

static CUresult report(CUcontext context, int device) {
    unsigned long long id = 0;
    (void)REAL(cuCtxGetId, context, &id);
    return sluice_private_note_context(context, id, device) ? CUDA_SUCCESS
                                                            : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Finds the current context, if it is neither a primary nor a green one. */
static bool find_created(CUcontext *context, int *device) {
    CUgreenCtx green = NULL;
    if (REAL(cuCtxGetCurrent, context) != CUDA_SUCCESS ||
        device_of_context(*context, device) != CUDA_SUCCESS ||
        device_has_primary_context(*device, *context))
        return false;
    (void)REAL(cuStreamGetGreenCtx, CU_STREAM_LEGACY, &green);
    return !green;
}

static CUresult report_current(void) {
    CUcontext context = NULL;
    int device = 0;
    return find_created(&context, &device) ? report(context, device) : CUDA_SUCCESS;
}

/* ---- New contexts ---- */

/* A neighbour leaves only its headroom free, which may be less than a context takes. */
static bool make_room_for_context(CUresult result, CUdevice device) {
    return result == CUDA_ERROR_OUT_OF_MEMORY && device_is_in_range(device) && session_is_open() &&
           bypass_make_room(result, device, most_context_size(device_total(device)));
}

static CUresult retain(CUcontext *context, CUdevice device) {
    INSIDE_GATE();
    return REAL(cuDevicePrimaryCtxRetain, context, device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult result = retain(context, device);
    return make_room_for_context(result, device) ? retain(context, device) : result;
}

/* Inside the gate, so that a move which has begun ends first. */
static void distrust_gate(void) {
    INSIDE_GATE();
    gate_distrust(GATE_MISSES_A_CONTEXT);
}

static CUresult after_creating(CUresult result, const CUcontext *context, CUdevice device) {
    if (result != CUDA_SUCCESS || !device_is_in_range(device))
        return result;
    result = report(*context, device);
    if (result != CUDA_SUCCESS)
        (void)REAL(cuCtxDestroy_v2, *context);
    return result;
}

/* The body of each call that makes a context. All have a `context` and a `device`. */
#define CREATE_BY(name, ...)                                                                       \
    distrust_gate();                                                                               \
    CUresult result = REAL(name, __VA_ARGS__);                                                     \
    if (make_room_for_context(result, device))                                                     \
        result = REAL(name, __VA_ARGS__);                                                          \
    return after_creating(result, context, device)

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    CREATE_BY(cuCtxCreate_v2, context, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                        unsigned flags, CUdevice device) {
    CREATE_BY(cuCtxCreate_v3, context, affinities, count, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device) {
    CREATE_BY(cuCtxCreate_v4, context, parameters, flags, device);
}

CUresult cuGLCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    CREATE_BY(cuGLCtxCreate_v2, context, flags, device);
}

CUresult cuVDPAUCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device,
                             uint32_t video_device, void *find_video_call) {
    CREATE_BY(cuVDPAUCtxCreate_v2, context, flags, device, video_device, find_video_call);
}

/* PyCUDA ends its contexts so. One that cuCtxAttach has also taken lives on, and stays current. */
CUresult cuCtxDetach(CUcontext context) {
    CUcontext current = NULL;
    int device = 0;
    bool may_end = !session_is_exiting() && find_created(&current, &device) && current == context;
    if (may_end)
        sluice_private_forget_context(context);
    CUresult result = REAL(cuCtxDetach, context);
    CUresult reported = may_end ? report_current() : CUDA_SUCCESS;
    return result == CUDA_SUCCESS ? reported : result;
}

/* ---- Contexts that are older than this library ---- */

bool contexts_catch_up(void) {
    static atomic_bool has_caught_up;
    CUcontext context = NULL;
    if (atomic_exchange(&has_caught_up, true) || !real_driver_if_loaded()->cuCtxGetCurrent ||
        REAL(cuCtxGetCurrent, &context) != CUDA_SUCCESS)
        return true;
    atomic_store(&may_have_missed_one, true);
    return report_current() == CUDA_SUCCESS;
}

/* A runtime sets its primary context again and again, so a repeat is passed over. */
static CUresult after_entering(CUresult result, CUcontext context) {
    static _Thread_local CUcontext last;
    if (result != CUDA_SUCCESS || !atomic_load(&may_have_missed_one) || context == last)
        return result;
    TRY_CUDA(report_current());
    last = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return after_entering(REAL(cuCtxSetCurrent, context), context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    return after_entering(REAL(cuCtxPushCurrent_v2, context), context);
}
