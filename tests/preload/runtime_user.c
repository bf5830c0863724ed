#include "runtime.h"

CUdeviceptr framework_allocate(size_t size, CUstream stream) {
    CUdeviceptr address = 0;
    return runtime_malloc(&address, size, stream) == CUDA_SUCCESS ? address : 0;
}
