/* A library that reaches the driver in each way that the loader offers. */
#include "driver/cuda_abi.h"

#include <dlfcn.h>

typedef CUresult stream_call(CUstream stream);
stream_call cuStreamDestroy_v2;

static stream_call *volatile in_a_table = cuStreamDestroy_v2;

CUresult destroy_by_link(CUstream stream) {
    return cuStreamDestroy_v2(stream);
}

CUresult destroy_by_table(CUstream stream) {
    return in_a_table(stream);
}

static CUresult destroy_by_dlsym(void *handle, CUstream stream) {
    stream_call *destroy = dlsym(handle, "cuStreamDestroy_v2");
    return destroy(stream);
}

CUresult destroy_by_handle(CUstream stream) {
    return destroy_by_dlsym(dlopen("libcuda.so.1", RTLD_LAZY), stream);
}

CUresult destroy_by_default(CUstream stream) {
    return destroy_by_dlsym(RTLD_DEFAULT, stream);
}

CUresult destroy_by_next(CUstream stream) {
    return destroy_by_dlsym(RTLD_NEXT, stream);
}

#ifdef LINKS_TO_THE_FUTURE
stream_call cuStreamBeginCaptureToComeYet;

CUresult capture_by_link(CUstream stream) {
    return cuStreamBeginCaptureToComeYet(stream);
}
#endif
