#include "device.h"

#include "entry.h"
#include "sluice_sim.h"

#include <stdio.h>

struct CUctx_st {
    bool active;
    uint64_t id;
    uint32_t reaches;
    uint64_t held, peak_held, neighbour;
};

static struct CUctx_st devices[MOST_DEVICES];
static _Thread_local CUcontext current;

bool device_exists(int device) {
    return device >= 0 && device < machine()->devices;
}

CUresult device_current(int *device) {
    REQUIRE(current, CUDA_ERROR_INVALID_CONTEXT);
    *device = (int)(current - devices);
    return CUDA_SUCCESS;
}

CUcontext device_context(int device) {
    return &devices[device];
}

static uint64_t free_on(CUcontext card) {
    return machine()->memory - card->held - card->neighbour;
}

CUresult device_charge(int device, uint64_t bytes) {
    CUcontext card = &devices[device];
    REQUIRE(bytes <= free_on(card), CUDA_ERROR_OUT_OF_MEMORY);
    card->held += bytes;
    if (card->held > card->peak_held)
        card->peak_held = card->held;
    return CUDA_SUCCESS;
}

void device_refund(int device, uint64_t bytes) {
    devices[device].held -= bytes;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(cuDeviceGetCount);
    REQUIRE(count, CUDA_ERROR_INVALID_VALUE);
    *count = machine()->devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(cuDeviceGet);
    REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(ordinal), CUDA_ERROR_INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    ENTER(cuDeviceGetAttribute);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    bool known = attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ||
                 attribute == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
    REQUIRE(value && known && machine()->version >= VERSION_WITH_VMM, CUDA_ERROR_INVALID_VALUE);
    *value = machine()->vmm != VMM_NO;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER(cuDeviceGetName);
    REQUIRE(name && size > 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    (void)snprintf(name, (size_t)size, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER(cuDeviceTotalMem_v2);
    REQUIRE(bytes, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    *bytes = machine()->memory;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(cuDevicePrimaryCtxRetain);
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    devices[device].active = true;
    devices[device].id = (uint64_t)device + 1;
    *context = &devices[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER(cuDevicePrimaryCtxGetState);
    REQUIRE(flags && active, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    *flags = 0;
    *active = devices[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(cuCtxGetCurrent);
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(cuCtxGetDevice);
    REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
    return device_current(device);
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(cuCtxSetCurrent);
    bool valid = context == NULL;
    for (int device = 0; device_exists(device); device++)
        valid |= context == &devices[device] && context->active;
    REQUIRE(valid, CUDA_ERROR_INVALID_CONTEXT);
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(cuMemGetInfo_v2);
    REQUIRE(current, CUDA_ERROR_INVALID_CONTEXT);
    if (free_bytes)
        *free_bytes = free_on(current);
    if (total_bytes)
        *total_bytes = machine()->memory;
    return CUDA_SUCCESS;
}

bool devices_are_peers(int device, int other) {
    const Setup *setup = machine();
    bool paired = setup->cards[device] / 2 == setup->cards[other] / 2;
    return device != other &&
           (setup->peers == PEERS_ALL || (setup->peers == PEERS_PAIRS && paired));
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    ENTER(cuDeviceCanAccessPeer);
    REQUIRE(can, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device) && device_exists(peer), CUDA_ERROR_INVALID_DEVICE);
    *can = devices_are_peers(device, peer);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER(cuDeviceGetUuid);
    REQUIRE(uuid, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    *uuid = (CUuuid){"simulated card "};
    uuid->bytes[sizeof uuid->bytes - 1] = (char)machine()->cards[device];
    return CUDA_SUCCESS;
}

bool context_reaches(int device, int peer) {
    return devices[device].reaches >> peer & 1U;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER(cuCtxEnablePeerAccess);
    int device = 0;
    TRY(device_current(&device));
    REQUIRE(peer && flags == 0, CUDA_ERROR_INVALID_VALUE);
    int other = (int)(peer - devices);
    REQUIRE(devices_are_peers(device, other), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    REQUIRE(!context_reaches(device, other), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    current->reaches |= 1U << other;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER(cuCtxGetId);
    REQUIRE(id, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(context || current, CUDA_ERROR_INVALID_CONTEXT);
    *id = (context ? context : current)->id;
    return CUDA_SUCCESS;
}

static CUcontext controlled(int device) {
    if (!machine_refresh() || !device_exists(device))
        die("a control names device %d, which does not exist", device);
    return &devices[device];
}

uint64_t sluice_sim_held(int device) {
    LOCKED();
    return controlled(device)->held;
}

uint64_t sluice_sim_peak_held(int device) {
    LOCKED();
    return controlled(device)->peak_held;
}

bool sluice_sim_neighbour(int device, uint64_t bytes) {
    LOCKED();
    CUcontext card = controlled(device);
    if (bytes > machine()->memory - card->held)
        return false;
    card->neighbour = bytes;
    return true;
}
