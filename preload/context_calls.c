/* The stand-ins that make a context, end one, or make one current. */
#include "context_calls.h"

#include "base/context_size.h"
#include "base/private.h"
#include "bypass.h"
#include "classic_calls.h"
#include "devices.h"
#include "gate.h"
#include "session.h"
#include "streams.h"

#include <stdatomic.h>

static atomic_bool may_have_missed_one;

static CUresult report(CUcontext context, int device) {
    unsigned long long id = 0;
    (void)REAL(cuCtxGetId, context, &id);
    return sluice_private_note_context(context, id, device) ? CUDA_SUCCESS
                                                            : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Of the current context. A question to its legacy stream would ruin a blocking stream's capture.
 * The per-thread stream then stands in, and a green context is known by having none. */
static bool is_green(void) {
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    bool stands_in =
        REAL(cuStreamIsCapturing, CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    CUgreenCtx green = NULL;
    CUresult result =
        REAL(cuStreamGetGreenCtx, stands_in ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY, &green);
    return green || (stands_in && result == CUDA_ERROR_INVALID_HANDLE);
}

/* Finds the current context, if it is alive and neither a primary nor a green one. */
static bool find_created(CUcontext *context, int *device) {
    unsigned version = 0;
    if (REAL(cuCtxGetCurrent, context) != CUDA_SUCCESS ||
        REAL(cuCtxGetApiVersion, *context, &version) != CUDA_SUCCESS ||
        device_of_context(*context, device) != CUDA_SUCCESS ||
        device_has_primary_context(*device, *context))
        return false;
    return !is_green();
}

static CUresult report_current(void) {
    CUcontext context = NULL;
    int device = 0;
    return find_created(&context, &device) ? report(context, device) : CUDA_SUCCESS;
}

/* ---- New contexts ---- */

/* A neighbour leaves only its headroom free, which may be less than a context takes. */
static bool make_room_for_context(CUresult result, CUdevice device, refusals *so_far) {
    return result == CUDA_ERROR_OUT_OF_MEMORY && device_is_in_range(device) && session_is_open() &&
           bypass_make_room(result, device, most_context_size(device_total(device)), so_far);
}

static CUresult retain(CUcontext *context, CUdevice device) {
    INSIDE_GATE();
    return REAL(cuDevicePrimaryCtxRetain, context, device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult result = retain(context, device);
    for (refusals so_far = {0}; make_room_for_context(result, device, &so_far);)
        result = retain(context, device);
    return result;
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
    for (refusals so_far = {0}; make_room_for_context(result, device, &so_far);)                   \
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

/* ---- A context's end ---- */

static void before_destroying(CUcontext context) {
    int device = 0;
    if (session_is_exiting() || device_of_context(context, &device) != CUDA_SUCCESS ||
        context == device_context(device))
        return;
    sluice_private_close_ipc_handles(device, context);
    sluice_private_forget_context(context); /* an adapter may have named it, with no session */
    if (!session_has_begun())
        return;
    streams_before_context_ends(context);
    classic_lose_context(device, context);
}

CUresult cuCtxDestroy(CUcontext context) {
    before_destroying(context);
    return REAL(cuCtxDestroy, context);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    before_destroying(context);
    return REAL(cuCtxDestroy_v2, context);
}

static atomic_bool has_attached_to_one;

CUresult cuCtxAttach(CUcontext *context, unsigned flags) {
    CUcontext current = NULL;
    int device = 0;
    if (find_created(&current, &device))
        atomic_store(&has_attached_to_one, true);
    return REAL(cuCtxAttach, context, flags);
}

/* PyCUDA ends its contexts so. One that cuCtxAttach has also taken lives on and stays current, and
 * the driver does not tell beforehand. So in a program that may have done that, nothing is closed.
 */
CUresult cuCtxDetach(CUcontext context) {
    CUcontext current = NULL;
    int device = 0;
    if (session_is_exiting() || !find_created(&current, &device) || current != context)
        return REAL(cuCtxDetach, context);
    if (atomic_load(&has_attached_to_one) || atomic_load(&may_have_missed_one))
        sluice_private_forget_context(context);
    else
        before_destroying(context);
    CUresult result = REAL(cuCtxDetach, context);
    CUresult reported = report_current();
    return result == CUDA_SUCCESS ? reported : result;
}

/* ---- Contexts that are older than this library ---- */

bool contexts_catch_up(void) {
    static atomic_bool has_caught_up;
    CUcontext context = NULL;
    if (!atomic_load(&has_caught_up) && real_driver_if_loaded()->cuCtxGetCurrent &&
        REAL(cuCtxGetCurrent, &context) == CUDA_SUCCESS) {
        atomic_store(&may_have_missed_one, true);
        if (report_current() != CUDA_SUCCESS)
            return false;
    }
    atomic_store(&has_caught_up, true);
    return true;
}

/* A runtime sets its primary context again and again, so a repeat is passed over. */
static CUresult after_switching(CUresult result) {
    static _Thread_local CUcontext last;
    CUcontext current = NULL;
    if (result != CUDA_SUCCESS || !atomic_load(&may_have_missed_one) ||
        REAL(cuCtxGetCurrent, &current) != CUDA_SUCCESS || !current || current == last)
        return result;
    TRY_CUDA(report_current());
    last = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return after_switching(REAL(cuCtxSetCurrent, context));
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    return after_switching(REAL(cuCtxPushCurrent_v2, context));
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    return after_switching(REAL(cuCtxPopCurrent_v2, context));
}
