#include "devices.h"

#include "messages.h"

#include <string.h>

/* Foreign streams that share a relay wait for each other's frees, so there are several. */
enum { RELAYS = 7, QUIET = RELAYS, OWN_STREAMS };

/* No lock: threads that race do the same twice, and the loser undoes its part. */
typedef struct device_state {
    _Atomic(CUcontext) context;
    _Atomic uint64_t peers; /* a bit for each device that may reach this one's memory */
    atomic_bool is_serving; /* it has been started, and so have those peers */
    _Atomic(CUstream) own[OWN_STREAMS];
} device_state;

static device_state devices[MAX_DEVICES];

CUcontext device_context(int device) {
    return atomic_load(&devices[device].context);
}

/* Sluice lets all the devices that it has started reach each other. */
static CUresult start_one(int device) {
    if (device_context(device))
        return CUDA_SUCCESS;
    TRY_CUDA(result_of(sluice_get_backend(device, NULL, NULL)));
    CUcontext context = NULL;
    TRY_CUDA(REAL(cuDevicePrimaryCtxRetain, &context, device));
    atomic_store(&devices[device].context, context);
    return CUDA_SUCCESS;
}

__attribute__((cold, noinline)) static CUresult start_with_peers(int device) {
    TRY_CUDA(start_one(device));
    for (int peer = 0; peer < MAX_DEVICES; peer++)
        if (atomic_load(&devices[device].peers) & device_bit(peer))
            TRY_CUDA(start_one(peer));
    atomic_store(&devices[device].is_serving, true);
    return CUDA_SUCCESS;
}

CUresult device_start(int device) {
    return atomic_load(&devices[device].is_serving) ? CUDA_SUCCESS : start_with_peers(device);
}

CUresult device_open_to_peer(int device, int peer) {
    atomic_fetch_or(&devices[device].peers, device_bit(peer));
    return atomic_load(&devices[device].is_serving) ? start_one(peer) : CUDA_SUCCESS;
}

bool device_has_primary_context(int device, CUcontext context) {
    if (device_context(device))
        return context == device_context(device);
    unsigned flags = 0;
    int is_active = 0;
    CUcontext primary = NULL;
    if (REAL(cuDevicePrimaryCtxGetState, device, &flags, &is_active) != CUDA_SUCCESS ||
        !is_active || REAL(cuDevicePrimaryCtxRetain, &primary, device) != CUDA_SUCCESS)
        return false;
    (void)REAL(cuDevicePrimaryCtxRelease, device);
    return context == primary;
}

static CUresult enter(CUcontext context, CUcontext *callers) {
    TRY_CUDA(REAL(cuCtxGetCurrent, callers));
    return *callers == context ? CUDA_SUCCESS : REAL(cuCtxSetCurrent, context);
}

static CUresult leave(CUcontext context, CUcontext callers, CUresult result) {
    if (callers != context)
        (void)REAL(cuCtxSetCurrent, callers);
    return result;
}

CUresult device_of_context(CUcontext context, int *device) {
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    for (*device = 0; *device < MAX_DEVICES; ++*device)
        if (device_context(*device) == context)
            return CUDA_SUCCESS;
    CUcontext callers = NULL;
    TRY_CUDA(enter(context, &callers));
    TRY_CUDA(leave(context, callers, REAL(cuCtxGetDevice, device)));
    return device_is_in_range(*device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

uint64_t device_total(int device) {
    size_t total = 0;
    return REAL(cuDeviceTotalMem_v2, &total, device) == CUDA_SUCCESS ? total : 0;
}

sluice_stats device_quick_stats(int device) {
    sluice_stats stats = {.size = offsetof(sluice_stats, trapped)};
    (void)sluice_get_stats(device, &stats);
    return stats;
}

bool device_is_plain(int device) {
    const char *name = NULL;
    return sluice_get_backend(device, &name, NULL) == SLUICE_OK && strcmp(name, "plain") == 0;
}

static CUresult synchronize(CUcontext context) {
    if (!context)
        return CUDA_SUCCESS;
    CUcontext callers = NULL;
    TRY_CUDA(enter(context, &callers));
    return leave(context, callers, REAL(cuCtxSynchronize, ));
}

CUresult device_synchronize(int device) {
    uint64_t users = atomic_load(&devices[device].peers) | device_bit(device);
    CUcontext callers = NULL;
    TRY_CUDA(REAL(cuCtxGetCurrent, &callers));
    for (; users; users &= users - 1) {
        CUcontext context = device_context(__builtin_ctzll(users));
        TRY_CUDA(synchronize(context));
        callers = callers == context ? NULL : callers;
    }
    int callers_device = 0;
    bool is_here =
        device_of_context(callers, &callers_device) == CUDA_SUCCESS && callers_device == device;
    return is_here ? synchronize(callers) : CUDA_SUCCESS;
}

static void drop_own_stream(int device, CUstream stream) {
    (void)sluice_detach_stream(device, stream);
    (void)REAL(cuStreamDestroy_v2, stream);
}

__attribute__((cold, noinline)) static CUresult make_own_stream(int device, size_t which) {
    TRY_CUDA(start_one(device));
    CUcontext context = device_context(device);
    CUcontext callers = NULL;
    CUstream made = NULL;
    TRY_CUDA(enter(context, &callers));
    TRY_CUDA(leave(context, callers, REAL(cuStreamCreate, &made, CU_STREAM_NON_BLOCKING)));
    CUresult result = result_of(sluice_attach_stream(device, made));
    CUstream none = NULL;
    if (result != CUDA_SUCCESS ||
        !atomic_compare_exchange_strong(&devices[device].own[which], &none, made))
        drop_own_stream(device, made);
    return result;
}

static CUresult own_stream(int device, size_t which, CUstream *stream) {
    if (!atomic_load(&devices[device].own[which]))
        TRY_CUDA(make_own_stream(device, which));
    *stream = atomic_load(&devices[device].own[which]);
    return CUDA_SUCCESS;
}

CUresult device_quiet_stream(int device, CUstream *quiet) {
    return own_stream(device, QUIET, quiet);
}

CUresult device_relay_stream(int device, CUstream foreign, CUstream *relay) {
    return own_stream(device, (uintptr_t)foreign % RELAYS, relay);
}

CUresult order_behind(CUstream waiter, CUstream stream, CUcontext context) {
    CUcontext callers = NULL;
    CUevent queued = NULL;
    TRY_CUDA(enter(context, &callers));
    TRY_CUDA(leave(context, callers, REAL(cuEventCreate, &queued, CU_EVENT_DISABLE_TIMING)));
    CUresult result = REAL(cuEventRecord, queued, stream);
    if (result == CUDA_SUCCESS)
        result = REAL(cuStreamWaitEvent, waiter, queued, 0);
    (void)REAL(cuEventDestroy_v2, queued);
    return result;
}

void device_forget_context(int device) {
    for (size_t which = 0; which < OWN_STREAMS; which++) {
        CUstream stream = atomic_exchange(&devices[device].own[which], NULL);
        if (stream)
            drop_own_stream(device, stream);
    }
    atomic_store(&devices[device].is_serving, false);
    atomic_store(&devices[device].context, NULL);
}
