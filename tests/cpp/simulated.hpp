// Work on the simulated driver, which aborts if two uses of a byte are not ordered.
#ifndef SLUICE_TESTS_SIMULATED_HPP
#define SLUICE_TESTS_SIMULATED_HPP

#include "expect.hpp"

extern "C" {
#include "sluice_sim.h"
}

// The project's own declarations clash with the toolkit's.
#ifdef CUDART_VERSION
#include <cuda.h>
#else
extern "C" {
#include "driver/cuda_abi.h"
#define DECLARE_CALL(name, parameters) CUresult name parameters;
CUDA_REQUIRED_CALLS(DECLARE_CALL)
CUDA_TOOL_CALLS(DECLARE_CALL)
}
#endif

inline bool enter(int device) {
    CUcontext context = nullptr;
    return !cuInit(0) && !cuDevicePrimaryCtxRetain(&context, device) && !cuCtxSetCurrent(context);
}

inline CUstream make_stream() {
    CUstream stream = nullptr;
    EXPECT(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
    return stream;
}

// It stays unfinished until the host waits for it.
inline void fill(void *block, std::size_t size, CUstream stream) {
    sluice_sim_waits_let_go(true);
    sluice_sim_hold(stream);
    EXPECT(cuMemsetD8Async(reinterpret_cast<uintptr_t>(block), 1, size, stream) == CUDA_SUCCESS);
}

#endif
