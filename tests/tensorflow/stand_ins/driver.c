/* A libcuda.so.1 in front of the simulated driver, which it is linked to. It adds what a framework
 * needs in order to start: the description of a card, and a few calls in terms of others. */
#include "calls.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

/* An 8.0 card, by the numbers of CUdevice_attribute. The rest are 0. */
static const int attributes[256] = {
    [1] = 1024,      /* threads in a block */
    [2] = 1024,      /* a block's x */
    [3] = 1024,      /* y */
    [4] = 64,        /* z */
    [5] = INT32_MAX, /* a grid's x */
    [6] = 65535,     /* y */
    [7] = 65535,     /* z */
    [8] = 49152,     /* shared memory in a block */
    [10] = 32,       /* threads in a warp */
    [12] = 65536,    /* registers in a block */
    [13] = 1410000,  /* clock, kHz */
    [16] = 108,      /* multiprocessors */
    [36] = 1215000,  /* memory clock, kHz */
    [37] = 5120,     /* memory bus, bits */
    [38] = 1 << 25,  /* L2 cache */
    [39] = 2048,     /* threads in a multiprocessor */
    [41] = 1,        /* unified addressing */
    [75] = 8,        /* compute capability */
    [81] = 167936,   /* shared memory in a multiprocessor */
    [82] = 65536,    /* registers in a multiprocessor */
    [97] = 166912,   /* shared memory in a block, at most */
    [106] = 32,      /* blocks in a multiprocessor */
};

static bool is_simulated(int attribute) {
    return attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ||
           attribute == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED ||
           attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED ||
           attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    if ((size_t)attribute < sizeof attributes / sizeof *attributes && !is_simulated(attribute)) {
        *value = attributes[attribute];
        return CUDA_SUCCESS;
    }
    __typeof__(cuDeviceGetAttribute) *simulated = dlsym(RTLD_NEXT, "cuDeviceGetAttribute");
    return simulated(value, attribute, device);
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    (void)device;
    *major = attributes[75];
    *minor = attributes[76];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    (void)snprintf(id, (size_t)size, "ffff:%02x:00.0", (unsigned)device);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count) {
    CUresult result = cuMemsetD32Async(address, value, count, NULL);
    return result ? result : cuStreamSynchronize(NULL);
}

/* The simulator checks that the stream's device has been given access to both. */
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream) {
    (void)to_context;
    (void)from_context;
    return cuMemcpyDtoDAsync_v2(to, from, size, stream);
}
