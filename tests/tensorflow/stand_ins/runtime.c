/* A libcudart with the few calls that TensorFlow makes on its way to a GPU device. It allocates
 * nothing and runs no kernel. The runtime's error numbers are the driver's. */
#include "calls.h"

/* How cudaDeviceProp begins in CUDA 11 and 12. */
typedef struct Properties {
    char name[256];
    CUuuid uuid;
    char luid[8];
    unsigned luid_node_mask;
    size_t total_memory, shared_memory_in_block;
    int registers_in_block, warp_size;
    size_t pitch;
    int threads_in_block, block_dimensions[3], grid_dimensions[3], clock_rate;
    size_t constant_memory;
    int major, minor;
    size_t texture_alignment, texture_pitch_alignment;
    int overlaps, multiprocessors;
} Properties;

CUresult cudaGetDeviceCount(int *count) {
    CUresult result = cuInit(0);
    return result ? result : cuDeviceGetCount(count);
}

CUresult cudaGetDevice(int *device) {
    if (cuCtxGetDevice(device) != CUDA_SUCCESS)
        *device = 0;
    return CUDA_SUCCESS;
}

CUresult cudaSetDevice(int device) {
    CUcontext context = NULL;
    CUresult result = cuDevicePrimaryCtxRetain(&context, device);
    return result ? result : cuCtxSetCurrent(context);
}

/* TensorFlow frees NULL to start the runtime. */
CUresult cudaFree(const void *address) {
    return address ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cudaGetLastError(void) {
    return CUDA_SUCCESS;
}

const char *cudaGetErrorString(CUresult error) {
    const char *name = NULL;
    return cuGetErrorName(error, &name) == CUDA_SUCCESS ? name : "unknown error";
}

CUresult cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = *greatest = 0;
    return CUDA_SUCCESS;
}

CUresult cudaGetDeviceProperties(Properties *properties, int device) {
    *properties = (Properties){.warp_size = 32, .major = 8, .multiprocessors = 108};
    return cuDeviceTotalMem_v2(&properties->total_memory, device);
}

CUresult cudaGetDeviceProperties_v2(Properties *properties, int device) {
    return cudaGetDeviceProperties(properties, device);
}

CUresult cudaRuntimeGetVersion(int *version) {
    *version = 12090;
    return CUDA_SUCCESS;
}

/* The same library stands in for NVML, without which TensorFlow 2.22 sees no GPU. */
enum { NVML_SUCCESS = 0, NVML_ERROR_NOT_SUPPORTED = 3 };

int nvmlInit_v2(void) {
    return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **device) {
    (void)id;
    *device = NULL;
    return NVML_ERROR_NOT_SUPPORTED;
}

const char *nvmlErrorString(int error) {
    (void)error;
    return "not simulated";
}
