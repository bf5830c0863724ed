/* The driver version that brought each call, for those that not every simulated version has. The
 * build reads this list too. Other calls stand in for an old driver's earlier forms of them. */
#ifndef SIM_VERSIONS_H
#define SIM_VERSIONS_H

#define LATER_CALLS(X)                                                                             \
    X(cuMemAllocAsync, 11020)                                                                      \
    X(cuMemAllocAsync_ptsz, 11020)                                                                 \
    X(cuMemAllocFromPoolAsync, 11020)                                                              \
    X(cuMemAllocFromPoolAsync_ptsz, 11020)                                                         \
    X(cuMemFreeAsync, 11020)                                                                       \
    X(cuMemFreeAsync_ptsz, 11020)                                                                  \
    X(cuDeviceGetDefaultMemPool, 11020)                                                            \
    X(cuDeviceGetMemPool, 11020)                                                                   \
    X(cuDeviceSetMemPool, 11020)                                                                   \
    X(cuMemPoolCreate, 11020)                                                                      \
    X(cuMemPoolDestroy, 11020)                                                                     \
    X(cuMemPoolSetAttribute, 11020)                                                                \
    X(cuMemPoolGetAttribute, 11020)                                                                \
    X(cuMemPoolSetAccess, 11020)                                                                   \
    X(cuMemPoolGetAccess, 11020)                                                                   \
    X(cuMemPoolTrimTo, 11020)                                                                      \
    X(cuGetProcAddress, 11030)                                                                     \
    X(cuStreamGetCaptureInfo_v2, 11030)                                                            \
    X(cuUserObjectCreate, 11030)                                                                   \
    X(cuUserObjectRelease, 11030)                                                                  \
    X(cuGraphRetainUserObject, 11030)                                                              \
    X(cuCtxCreate_v3, 11040)                                                                       \
    X(cuMemGetHandleForAddressRange, 11070)                                                        \
    X(cuGetProcAddress_v2, 12000)                                                                  \
    X(cuGraphKernelNodeGetParams_v2, 12000)                                                        \
    X(cuLibraryLoadData, 12000)                                                                    \
    X(cuLibraryUnload, 12000)                                                                      \
    X(cuLibraryGetKernel, 12000)                                                                   \
    X(cuKernelSetAttribute, 12000)                                                                 \
    X(cuCtxGetId, 12000)                                                                           \
    X(cuStreamGetId, 12000)                                                                        \
    X(cuCtxSetFlags, 12010)                                                                        \
    X(cuStreamBeginCaptureToGraph, 12030)                                                          \
    X(cuStreamBeginCaptureToGraph_ptsz, 12030)                                                     \
    X(cuFuncGetParamInfo, 12040)                                                                   \
    X(cuKernelGetParamInfo, 12040)                                                                 \
    X(cuStreamGetGreenCtx, 12040)                                                                  \
    X(cuCtxCreate_v4, 12050)                                                                       \
    X(cuCtxRecordEvent, 12050)                                                                     \
    X(cuMemGetDefaultMemPool, 13000)                                                               \
    X(cuMemGetMemPool, 13000)                                                                      \
    X(cuMemSetMemPool, 13000)

#endif
