#include "context.h"

#include "device.h"
#include "entry.h"

enum { DEEPEST_STACK = 64 };

static Context contexts[MOST_CONTEXTS];
static _Thread_local CUcontext current;
static _Thread_local struct {
    CUcontext items[DEEPEST_STACK];
    size_t count;
} covered;

Context *context_numbered(int number) {
    return &contexts[number];
}

int context_number(const Context *context) {
    return (int)(context - contexts);
}

unsigned sluice_sim_count_contexts(void) {
    LOCKED();
    unsigned count = 0;
    for (int number = 0; number < MOST_CONTEXTS; number++)
        count += contexts[number].id != 0;
    return count;
}

static bool is_primary(const Context *context) {
    return context_number(context) < MOST_DEVICES;
}

CUresult context_check(const Context *context) {
    REQUIRE(context->id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    REQUIRE(!context->poisoned, CUDA_ERROR_ILLEGAL_ADDRESS);
    return CUDA_SUCCESS;
}

static bool is_context(CUcontext handle) {
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)contexts;
    return offset < sizeof contexts && offset % sizeof *contexts == 0 && handle->was_made;
}

CUresult context_find(CUcontext handle, Context **context) {
    *context = handle ? handle : current;
    REQUIRE(is_context(*context), CUDA_ERROR_INVALID_CONTEXT);
    return context_check(*context);
}

CUresult context_current(Context **context) {
    return context_find(NULL, context);
}

CUresult context_find_created(CUcontext handle, Context **context) {
    REQUIRE(handle, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(is_context(handle) && !is_primary(handle) && handle->id, CUDA_ERROR_INVALID_CONTEXT);
    *context = handle;
    return CUDA_SUCCESS;
}

static void push(CUcontext context) {
    if (covered.count == DEEPEST_STACK)
        die("a thread's stack holds more than %d contexts", DEEPEST_STACK);
    if (current)
        covered.items[covered.count++] = current;
    current = context;
}

static void pop(void) {
    current = covered.count ? covered.items[--covered.count] : NULL;
}

static void begin(Context *context, int device) {
    static uint64_t last_id;
    context->id = ++last_id;
    context->device = device;
    context->was_made = true;
}

void context_end(Context *context) {
    if (machine()->context_memory)
        device_refund(context->device, machine()->context_memory);
    context->id = 0;
    context->poisoned = false;
    context->reaches = 0;
    context->attachments = 0;
    if (is_primary(context))
        for (int other = 0; other < MOST_CONTEXTS; other++)
            contexts[other].reaches &= ~(1U << context->device);
    else if (current == context)
        pop();
}

static CUresult create(CUcontext *context, CUdevice device) {
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    int number = MOST_DEVICES;
    while (number < MOST_CONTEXTS && contexts[number].id)
        number++;
    REQUIRE(number < MOST_CONTEXTS, CUDA_ERROR_OUT_OF_MEMORY);
    if (machine()->context_memory)
        TRY(device_charge(device, machine()->context_memory));
    *context = &contexts[number];
    begin(*context, device);
    push(*context);
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    ENTER(cuCtxCreate_v2);
    (void)flags;
    return create(context, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                        unsigned flags, CUdevice device) {
    ENTER(cuCtxCreate_v3);
    (void)affinities, (void)count, (void)flags;
    return create(context, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device) {
    ENTER(cuCtxCreate_v4);
    (void)parameters, (void)flags;
    return create(context, device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(cuDevicePrimaryCtxRetain);
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    if (!contexts[device].id) {
        if (machine()->context_memory)
            TRY(device_charge(device, machine()->context_memory));
        begin(&contexts[device], device);
    }
    contexts[device].retains++;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags) {
    ENTER(cuCtxGetFlags);
    Context *context = NULL;
    TRY(context_current(&context));
    REQUIRE(flags, CUDA_ERROR_INVALID_VALUE);
    *flags = context->flags | CU_CTX_MAP_HOST;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags) {
    ENTER(cuCtxSetFlags);
    Context *context = NULL;
    TRY(context_current(&context));
    context->flags = flags;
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
    REQUIRE(!context || is_context(context), CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        current = context;
    else
        pop();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER(cuCtxPushCurrent_v2);
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(is_context(context), CUDA_ERROR_INVALID_CONTEXT);
    push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER(cuCtxPopCurrent_v2);
    REQUIRE(current, CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current;
    pop();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(cuCtxGetDevice);
    REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(current, CUDA_ERROR_INVALID_CONTEXT);
    *device = current->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER(cuCtxGetId);
    REQUIRE(id, CUDA_ERROR_INVALID_VALUE);
    Context *found = NULL;
    TRY(context_find(context, &found));
    *id = found->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned *version) {
    ENTER(cuCtxGetApiVersion);
    REQUIRE(version, CUDA_ERROR_INVALID_VALUE);
    Context *found = NULL;
    TRY(context_find(context, &found));
    *version = 3020;
    return CUDA_SUCCESS;
}

CUresult cuCtxAttach(CUcontext *context, unsigned flags) {
    ENTER(cuCtxAttach);
    REQUIRE(context && flags == 0, CUDA_ERROR_INVALID_VALUE);
    TRY(context_current(context));
    (*context)->attachments++;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER(cuCtxEnablePeerAccess);
    Context *context = NULL;
    Context *other = NULL;
    TRY(context_current(&context));
    REQUIRE(peer && flags == 0, CUDA_ERROR_INVALID_VALUE);
    TRY(context_find(peer, &other));
    REQUIRE(devices_are_peers(context->device, other->device), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    REQUIRE(!(context->reaches >> other->device & 1U), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    context->reaches |= 1U << other->device;
    return CUDA_SUCCESS;
}
