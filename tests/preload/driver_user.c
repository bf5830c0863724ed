#include "runtime.h"

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream);

CUdeviceptr framework_allocate(size_t size, CUstream stream) {
    CUdeviceptr address = 0;
    return cuMemAllocAsync(&address, size, stream) == CUDA_SUCCESS ? address : 0;
}
