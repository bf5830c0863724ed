/* What each stand-in library exports. */
#ifndef SLUICE_TESTS_PRELOAD_RUNTIME_H
#define SLUICE_TESTS_PRELOAD_RUNTIME_H

#include "driver/cuda_abi.h"

/* Of the runtime. */
CUresult runtime_malloc(CUdeviceptr *address, size_t size, CUstream stream);

/* Of a framework. It gives 0 on failure. */
typedef CUdeviceptr allocate_function(size_t size, CUstream stream);
allocate_function framework_allocate;

#endif
