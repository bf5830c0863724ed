/* The stand-ins for cuMemAlloc and the calls that go with it. Under serve=all its memory is usable
 * on any stream at once, and its free waits for all work; otherwise it is only counted. */
#include "classic_calls.h"

#include "blocks.h"
#include "bypass.h"
#include "caller.h"
#include "devices.h"
#include "gate.h"
#include "messages.h"
#include "pools.h"
#include "relays.h"
#include "session.h"
#include "streams.h"

enum { PITCH_ALIGNMENT = 512 };

typedef struct classic_request {
    framework_id id;
    int device;
    CUcontext context;  /* NULL for the primary one */
    bypass_cause cause; /* or BYPASS_NONE, to serve it */
} classic_request;

/* False if the call is for the driver to refuse. */
static bool examine(call_site site, classic_request *wanted) {
    CUcontext context = NULL;
    if (!session_is_open() || REAL(cuCtxGetCurrent, &context) != CUDA_SUCCESS ||
        device_of_context(context, &wanted->device) != CUDA_SUCCESS)
        return false;
    wanted->id = caller_framework(site);
    wanted->context = device_has_primary_context(wanted->device, context) ? NULL : context;
    if (session_leaves_alone(wanted->id) || session_serve(wanted->id) != SERVE_ALL)
        wanted->cause = BYPASS_FRAMEWORK;
    else if (wanted->context)
        wanted->cause = BYPASS_OTHER_CONTEXT; /* it is to die with that context */
    else
        wanted->cause = streams_may_be_capturing() ? BYPASS_CAPTURE : BYPASS_NONE;
    return true;
}

static CUresult serve(const classic_request *wanted, CUdeviceptr *address, size_t size) {
    CUstream quiet = NULL;
    TRY_CUDA(session_admit(wanted->id, wanted->device, 0));
    TRY_CUDA(device_quiet_stream(wanted->device, &quiet));
    entry block = {.size = size, .device = wanted->device, .is_classic = true};
    TRY_CUDA(block_take(&block, quiet, wanted->id));
    /* Short of memory, Sluice may have made the stream wait for the block's last user. */
    CUresult result = call_beside_captures(real_driver()->cuStreamSynchronize, quiet);
    if (result == CUDA_SUCCESS)
        *address = block.address;
    else
        block_give_back(&block, quiet);
    return result;
}

static void count_bypass(const classic_request *wanted, CUdeviceptr address, size_t size) {
    entry block = {.address = address,
                   .size = size,
                   .context = wanted->context,
                   .device = wanted->device,
                   .is_classic = true};
    bypass_add(&block, wanted->id, wanted->cause);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    classic_request wanted;
    if (!address || size == 0 || !examine(CALL_SITE, &wanted))
        return REAL(cuMemAlloc_v2, address, size);
    if (wanted.cause == BYPASS_NONE)
        return serve(&wanted, address, size);
    CUresult result = REAL(cuMemAlloc_v2, address, size);
    for (refusals so_far = {0}; bypass_make_room(result, wanted.device, size, &so_far);)
        result = REAL(cuMemAlloc_v2, address, size);
    TRY_CUDA(result);
    count_bypass(&wanted, *address, size);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size) {
    size_t row = round_up(width, PITCH_ALIGNMENT);
    size_t size = 0;
    bool is_valid = address && pitch && !__builtin_mul_overflow(row, height, &size) && size > 0 &&
                    (element_size == 4 || element_size == 8 || element_size == 16);
    classic_request wanted;
    if (!is_valid || !examine(CALL_SITE, &wanted))
        return REAL(cuMemAllocPitch_v2, address, pitch, width, height, element_size);
    if (wanted.cause == BYPASS_NONE) {
        *pitch = row;
        return serve(&wanted, address, size);
    }
    CUresult result = REAL(cuMemAllocPitch_v2, address, pitch, width, height, element_size);
    for (refusals so_far = {0}; bypass_make_room(result, wanted.device, size, &so_far);)
        result = REAL(cuMemAllocPitch_v2, address, pitch, width, height, element_size);
    TRY_CUDA(result);
    count_bypass(&wanted, *address, *pitch * height);
    return CUDA_SUCCESS;
}

static CUresult free_at_once(const entry *block) {
    CUstream quiet = NULL;
    TRY_CUDA(device_quiet_stream(block->device, &quiet));
    return result_of(sluice_free((void *)(uintptr_t)block->address, quiet));
}

/* Whoever frees a pool's block this way promises that its work has finished. */
static CUresult free_served(const entry *block) {
    return block->is_classic ? streams_free_after_all_work(block->device, block->address)
                             : free_at_once(block);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    entry block;
    if (session_is_forked())
        return CUDA_SUCCESS;
    if (!block_look_up(address, &block))
        return REAL(cuMemFree_v2, address);
    if (!block.is_served)
        return block_settle(&block, REAL(cuMemFree_v2, address));
    return block_settle(&block,
                        session_is_exiting() || block.is_lost ? CUDA_SUCCESS : free_served(&block));
}

/* ---- A context's end takes cuMemAlloc's memory with it ---- */

/* After a fault the wait fails, and no work is left to wait for. */
static void lose_with_context(const entry *block) {
    if (!block->is_served)
        bypass_subtract(block);
    else if (free_served(block) != CUDA_SUCCESS)
        (void)free_at_once(block);
}

void classic_lose_context(int device, CUcontext context) {
    ledger_take_classic(device, context, lose_with_context);
}

typedef struct reset_survey {
    int device;
    size_t survivors;
} reset_survey;

static bool is_pools_block(const entry *block, int device) {
    return block->device == device && block->is_served && !block->is_classic && !block->is_lost;
}

static void count_survivor(entry *block, void *data) {
    reset_survey *survey = data;
    survey->survivors += is_pools_block(block, survey->device) && block->must_outlive_reset;
}

static void mark_as_lost(entry *block, void *device) {
    if (!is_pools_block(block, *(const int *)device))
        return;
    atomic_fetch_sub(&block->usage->used, block->size);
    block->usage = NULL;
    block->is_lost = true;
}

/* The driver's pools outlive a reset, and the plain back end's memory cannot. After a fault only a
 * reset helps, so then it goes ahead. */
static CUresult give_up_plain_blocks(int device) {
    reset_survey survey = {.device = device};
    ledger_visit(count_survivor, &survey);
    if (survey.survivors > 0 && device_synchronize(device) == CUDA_SUCCESS) {
        say(SLUICE_LOG_ERROR,
            "device %d is not reset: on the plain back end that would end %zu live block%s from "
            "cuMemAllocAsync; free them first, or use backend=vmm",
            device, survey.survivors, plural(survey.survivors));
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    ledger_visit(mark_as_lost, &device);
    return CUDA_SUCCESS;
}

static CUresult before_reset(int device) {
    if (!device_is_in_range(device))
        return CUDA_SUCCESS;
    if (session_has_begun() && !session_is_exiting() && device_context(device) &&
        device_is_plain(device))
        TRY_CUDA(give_up_plain_blocks(device));
    sluice_private_close_ipc_handles(device, NULL);
    if (!session_has_begun())
        return CUDA_SUCCESS;
    streams_before_reset(device);
    if (gate_exists())
        sluice_private_drop_timings(device);
    if (!session_is_exiting())
        classic_lose_context(device, NULL);
    relays_before_reset(device);
    device_forget_context(device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    INSIDE_GATE();
    TRY_CUDA(before_reset(device));
    return REAL(cuDevicePrimaryCtxReset, device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    INSIDE_GATE();
    TRY_CUDA(before_reset(device));
    return REAL(cuDevicePrimaryCtxReset_v2, device);
}

/* ---- Other devices ---- */

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    CUresult result = REAL(cuCtxEnablePeerAccess, peer, flags);
    bool is_enabled = result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    int owner = 0;
    int user = 0;
    if (!is_enabled || !session_is_open() || device_of_context(peer, &owner) != CUDA_SUCCESS ||
        REAL(cuCtxGetDevice, &user) != CUDA_SUCCESS || !device_is_in_range(user))
        return result;
    if (session_serve(caller_framework(CALL_SITE)) == SERVE_ALL)
        TRY_CUDA(device_open_to_peer(owner, user));
    /* On the plain back end, Sluice may have enabled it first. */
    return device_note_enabled_peer(user, owner) ? CUDA_SUCCESS : result;
}
