/* The simulated driver with calls that it lacks: those for graphics, those of 13.1 and 13.3, and
 * one that no driver has yet. The rest is found in the simulator, which it depends on. */
#include "../../preload/graphics_calls.h"
#include "../../preload/newer_calls.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

#define SIMULATED(name) ((__typeof__(&(name)))simulated(#name))
#define DECLARE_CALL(name, parameters) CUresult name parameters;
CUDA_ALL_CALLS(DECLARE_CALL)
CUDA_NEWER_CALLS(DECLARE_CALL)
CUDA_GRAPHICS_CALLS(DECLARE_CALL)

/* Past the preload library, as a driver's calls to itself are. */
static void *simulated(const char *name) {
    void *(*of_libc)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    return of_libc(dlopen(SIMULATOR_PATH, RTLD_NOW), name);
}

static CUstream own(CUstream stream) {
    return stream ? stream : CU_STREAM_PER_THREAD;
}

CUresult cuStreamBeginRecaptureToGraph(CUstream stream, int mode, CUgraph graph,
                                       recapture_callback callback, void *data) {
    if ((void *)callback != data) /* how a test learns that both were passed on */
        return CUDA_ERROR_INVALID_VALUE;
    return SIMULATED(cuStreamBeginCaptureToGraph)(stream, graph, NULL, NULL, 0, mode);
}

CUresult cuStreamBeginRecaptureToGraph_ptsz(CUstream stream, int mode, CUgraph graph,
                                            recapture_callback callback, void *data) {
    return cuStreamBeginRecaptureToGraph(own(stream), mode, graph, callback, data);
}

CUresult cuStreamBeginCaptureToCig(CUstream stream, CUstreamCigCaptureParams *parameters) {
    return parameters ? SIMULATED(cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_RELAXED)
                      : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamBeginCaptureToCig_ptsz(CUstream stream, CUstreamCigCaptureParams *parameters) {
    return cuStreamBeginCaptureToCig(own(stream), parameters);
}

CUresult cuStreamEndCaptureToCig(CUstream stream) {
    return SIMULATED(cuStreamEndCapture)(stream, NULL);
}

CUresult cuStreamEndCaptureToCig_ptsz(CUstream stream) {
    return cuStreamEndCaptureToCig(own(stream));
}

CUresult cuStreamBeginCaptureToComeYet(CUstream stream) {
    return SIMULATED(cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

CUresult cuGLCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    return SIMULATED(cuCtxCreate_v2)(context, flags, device);
}

CUresult cuVDPAUCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device,
                             uint32_t video_device, void *find_video_call) {
    return video_device && find_video_call ? SIMULATED(cuCtxCreate_v2)(context, flags, device)
                                           : CUDA_ERROR_INVALID_VALUE;
}

/* As a forwarding layer does, it wraps these, while its resolver gives the simulator's own. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    return SIMULATED(cuMemAllocAsync)(address, size, stream);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    return SIMULATED(cuStreamDestroy_v2)(stream);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    bool is_per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    if (strcmp(name, "cuStreamBeginCaptureToComeYet") == 0)
        *function = (void *)cuStreamBeginCaptureToComeYet;
    else if (strcmp(name, "cuStreamBeginCaptureToCig") == 0)
        *function =
            (void *)(is_per_thread ? cuStreamBeginCaptureToCig_ptsz : cuStreamBeginCaptureToCig);
    else
        return SIMULATED(cuGetProcAddress_v2)(name, function, version, flags, status);
    return CUDA_SUCCESS;
}
