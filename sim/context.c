#include "context.h"

#include "device.h"
#include "entry.h"

struct CUctx_st {
    uint64_t id;
    bool was_retained, poisoned;
    uint32_t reaches; /* A bit for each device. */
};

static struct CUctx_st contexts[MOST_DEVICES];
static _Thread_local CUcontext current;

CUresult context_check(int device) {
    REQUIRE(contexts[device].id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    REQUIRE(!contexts[device].poisoned, CUDA_ERROR_ILLEGAL_ADDRESS);
    return CUDA_SUCCESS;
}

static CUresult find_in_any_state(CUcontext handle, int *device) {
    for (int next = 0; device_exists(next); next++) {
        if (handle == &contexts[next] && contexts[next].was_retained) {
            *device = next;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_CONTEXT;
}

static CUresult find_active(CUcontext handle, int *device) {
    TRY(find_in_any_state(handle ? handle : current, device));
    return contexts[*device].id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult context_find(CUcontext handle, int *device) {
    TRY(find_active(handle, device));
    return context_check(*device);
}

CUresult context_current(int *device) {
    return context_find(NULL, device);
}

CUcontext context_handle(int device) {
    return &contexts[device];
}

uint64_t context_id(int device) {
    return contexts[device].id;
}

bool context_reaches(int device, int peer) {
    return contexts[device].reaches >> peer & 1U;
}

void context_poison(int device) {
    contexts[device].poisoned = true;
}

void context_end(int device) {
    contexts[device] = (struct CUctx_st){.was_retained = contexts[device].was_retained};
    for (int other = 0; device_exists(other); other++)
        contexts[other].reaches &= ~(1U << device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    static uint64_t last_id;
    ENTER(cuDevicePrimaryCtxRetain);
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    if (!contexts[device].id)
        contexts[device] = (struct CUctx_st){.id = ++last_id, .was_retained = true};
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER(cuDevicePrimaryCtxGetState);
    REQUIRE(flags && active, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    *flags = 0;
    *active = contexts[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(cuCtxGetCurrent);
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(cuCtxSetCurrent);
    int device = 0;
    if (context)
        TRY(find_in_any_state(context, &device));
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(cuCtxGetDevice);
    REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
    return find_in_any_state(current, device);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER(cuCtxGetId);
    REQUIRE(id, CUDA_ERROR_INVALID_VALUE);
    int device = 0;
    TRY(context_find(context, &device));
    *id = contexts[device].id;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER(cuCtxEnablePeerAccess);
    int device = 0;
    int other = 0;
    TRY(context_current(&device));
    REQUIRE(peer && flags == 0, CUDA_ERROR_INVALID_VALUE);
    TRY(context_find(peer, &other));
    REQUIRE(devices_are_peers(device, other), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    REQUIRE(!context_reaches(device, other), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    contexts[device].reaches |= 1U << other;
    return CUDA_SUCCESS;
}
