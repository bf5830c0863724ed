/* The calls that make a context for a graphics API. The simulated driver does not have them. */
#ifndef SLUICE_PRELOAD_GRAPHICS_CALLS_H
#define SLUICE_PRELOAD_GRAPHICS_CALLS_H

#include "driver/cuda_abi.h"

#define CUDA_GRAPHICS_CALLS(X)                                                                     \
    X(cuGLCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device))                    \
    X(cuVDPAUCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device,                  \
                            uint32_t video_device, void *find_video_call))

#endif
