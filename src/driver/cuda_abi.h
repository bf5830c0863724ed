/* The part of the CUDA driver's binary interface that the project uses, so that it builds without
 * the toolkit. Declarations only: the simulated driver, the tools and the tests include it too.
 * A test compares it with cuda.h. */
#ifndef SLUICE_DRIVER_CUDA_ABI_H
#define SLUICE_DRIVER_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { FIRST_VERSION_WITH_CONTEXT_FENCES = 12050 }; /* cuCtxRecordEvent */
enum { FIRST_VERSION_WITH_LIBRARIES = 12000 };      /* cuLibraryLoadData */

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUgreenCtx_st *CUgreenCtx;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUlib_st *CUlibrary;
typedef struct CUkern_st *CUkernel;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUuserObject_st *CUuserObject;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUgraphEdgeData_st CUgraphEdgeData;
typedef struct CUexecAffinityParam_st CUexecAffinityParam;
typedef struct CUctxCreateParams_st CUctxCreateParams;
typedef void (*CUhostFn)(void *data);
typedef void (*CUstreamCallback)(CUstream stream, CUresult status, void *data);

#define CU_STREAM_LEGACY ((CUstream)0x1)
#define CU_STREAM_PER_THREAD ((CUstream)0x2)
#define CU_MEMHOSTALLOC_PORTABLE 0x01
#define CU_MEMHOSTALLOC_WRITECOMBINED 0x04

#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                               \
    X(CUDA_ERROR_DEINITIALIZED, 4)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                              \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                             \
    X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)                                                     \
    X(CUDA_ERROR_OPERATING_SYSTEM, 304)                                                            \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                                                              \
    X(CUDA_ERROR_ILLEGAL_STATE, 401)                                                               \
    X(CUDA_ERROR_NOT_FOUND, 500)                                                                   \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                             \
    X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                                                 \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                        \
    X(CUDA_ERROR_NOT_PERMITTED, 800)                                                               \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                                               \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                                                  \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)                                                  \
    X(CUDA_ERROR_STREAM_CAPTURE_MERGE, 902)                                                        \
    X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903)                                                    \
    X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904)                                                     \
    X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905)                                                    \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                                                     \
    X(CUDA_ERROR_CAPTURED_EVENT, 907)                                                              \
    X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908)                                                 \
    X(CUDA_ERROR_UNKNOWN, 999)                                                                     \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                                                   \
    X(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                                             \
    X(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)                                \
    X(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103)                        \
    X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110)                            \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                                             \
    X(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 134)                                                       \
    X(CU_MEMORYTYPE_HOST, 1)                                                                       \
    X(CU_MEMORYTYPE_DEVICE, 2)                                                                     \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                         \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                                             \
    X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                                                         \
    X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                                           \
    X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                                         \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                                   \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                                         \
    X(CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, 14)                                               \
    X(CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, 15)                                         \
    X(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, 18)                                                       \
    X(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, 19)                                                  \
    X(CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, 20)                                                    \
    X(CU_CTX_MAP_HOST, 8)                                                                          \
    X(CU_CTX_SYNC_MEMOPS, 0x80)                                                                    \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                      \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                                            \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                                                              \
    X(CU_MEM_LOCATION_TYPE_HOST, 2)                                                                \
    X(CU_MEM_LOCATION_TYPE_HOST_NUMA, 3)                                                           \
    X(CU_MEM_HANDLE_TYPE_NONE, 0)                                                                  \
    X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)                                                 \
    X(CU_MEM_ACCESS_FLAGS_PROT_NONE, 0)                                                            \
    X(CU_MEM_ACCESS_FLAGS_PROT_READ, 1)                                                            \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                                       \
    X(CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 1)                                          \
    X(CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 2)                                                \
    X(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 3)                                        \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                                                        \
    X(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                                                     \
    X(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 6)                                                        \
    X(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 7)                                                         \
    X(CU_MEMPOOL_ATTR_USED_MEM_HIGH, 8)                                                            \
    X(CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1)                                                        \
    X(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, 2)                                            \
    X(CU_GET_PROC_ADDRESS_SUCCESS, 0)                                                              \
    X(CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, 1)                                                     \
    X(CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT, 2)                                               \
    X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0)                                                         \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                                                       \
    X(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                                                        \
    X(CU_GRAPH_USER_OBJECT_MOVE, 1)                                                                \
    X(CU_GRAPH_NODE_TYPE_KERNEL, 0)                                                                \
    X(CU_GRAPH_NODE_TYPE_MEMCPY, 1)                                                                \
    X(CU_GRAPH_NODE_TYPE_MEMSET, 2)                                                                \
    X(CU_GRAPH_NODE_TYPE_GRAPH, 4)                                                                 \
    X(CU_GRAPH_NODE_TYPE_CONDITIONAL, 13)                                                          \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                          \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                  \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                            \
    X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                                          \
    X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                                                     \
    X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                                            \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                      \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)

#define CUDA_DECLARE_CONSTANT(name, value) name = (value),
enum { CUDA_CONSTANTS(CUDA_DECLARE_CONSTANT) };
#undef CUDA_DECLARE_CONSTANT

typedef struct CUmemLocation {
    int type;
    int id;
} CUmemLocation;

typedef struct CUmemAllocationProp {
    int type;
    int requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    struct {
        unsigned char compressionType;
        unsigned char gpuDirectRDMACapable;
        unsigned short usage;
        unsigned char reserved[4];
    } allocFlags;
} CUmemAllocationProp;

typedef struct CUmemAccessDesc {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

typedef struct CUmemPoolProps {
    int allocType;
    int handleTypes;
    CUmemLocation location;
    void *win32SecurityAttributes;
    size_t maxSize;
    unsigned short usage;
    unsigned char reserved[54];
} CUmemPoolProps;

typedef struct CUuuid {
    char bytes[16];
} CUuuid;

typedef struct CUipcMemHandle {
    char reserved[64];
} CUipcMemHandle;

typedef struct CUDA_KERNEL_NODE_PARAMS_v2 {
    CUfunction func;
    unsigned grid_and_block[6];
    unsigned sharedMemBytes;
    void **kernelParams, **extra;
    CUkernel kern;
    CUcontext ctx;
} CUDA_KERNEL_NODE_PARAMS_v2;

/* Of these two, only the addresses are needed. */
typedef struct CUDA_MEMCPY3D_v2 {
    uint64_t before_source[6];
    CUdeviceptr srcDevice;
    uint64_t between[10];
    CUdeviceptr dstDevice;
    uint64_t rest[7];
} CUDA_MEMCPY3D_v2;

typedef struct CUDA_MEMSET_NODE_PARAMS_v1 {
    CUdeviceptr dst;
    uint64_t rest[4];
} CUDA_MEMSET_NODE_PARAMS_v1;

/* Each list holds X(exported symbol, (parameters)); every call returns CUresult. */

/* What the library needs of every driver. */
#define CUDA_REQUIRED_CALLS(X)                                                                     \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuGetErrorName, (CUresult error, const char **name))                                         \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (CUdevice * device, int ordinal))                                               \
    X(cuDeviceGetAttribute, (int *value, int attribute, CUdevice device))                          \
    X(cuDeviceGetUuid, (CUuuid * uuid, CUdevice device))                                           \
    X(cuDeviceTotalMem_v2, (size_t * bytes, CUdevice device))                                      \
    X(cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer))                           \
    X(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active))                 \
    X(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device))                            \
    X(cuCtxGetCurrent, (CUcontext * context))                                                      \
    X(cuCtxSetCurrent, (CUcontext context))                                                        \
    X(cuCtxGetDevice, (CUdevice * device))                                                         \
    X(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags))                                     \
    X(cuMemGetInfo_v2, (size_t * free_bytes, size_t * total_bytes))                                \
    X(cuMemAlloc_v2, (CUdeviceptr * address, size_t size))                                         \
    X(cuMemFree_v2, (CUdeviceptr address))                                                         \
    X(cuMemHostAlloc, (void **host, size_t size, unsigned flags))                                  \
    X(cuMemFreeHost, (void *host))                                                                 \
    X(cuMemHostGetFlags, (unsigned *flags, void *host))                                            \
    X(cuMemsetD8Async, (CUdeviceptr address, unsigned char value, size_t count, CUstream stream))  \
    X(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t size, CUstream stream))            \
    X(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t size, CUstream stream))      \
    X(cuEventCreate, (CUevent * event, unsigned flags))                                            \
    X(cuEventDestroy_v2, (CUevent event))                                                          \
    X(cuEventRecord, (CUevent event, CUstream stream))                                             \
    X(cuEventQuery, (CUevent event))                                                               \
    X(cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end))                       \
    X(cuEventSynchronize, (CUevent event))                                                         \
    X(cuStreamCreate, (CUstream * stream, unsigned flags))                                         \
    X(cuStreamDestroy_v2, (CUstream stream))                                                       \
    X(cuStreamSynchronize, (CUstream stream))                                                      \
    X(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags))                         \
    X(cuStreamGetCtx, (CUstream stream, CUcontext * context))                                      \
    X(cuStreamIsCapturing, (CUstream stream, int *status))                                         \
    X(cuStreamGetCaptureInfo, (CUstream stream, int *status, uint64_t *id))                        \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuStreamQuery, (CUstream stream))                                                            \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))

/* From driver 10.2. */
#define CUDA_VMM_CALLS(X)                                                                          \
    X(cuMemGetAllocationGranularity, (size_t * size, const CUmemAllocationProp *prop, int option)) \
    X(cuMemAddressReserve, (CUdeviceptr * address, size_t size, size_t alignment,                  \
                            CUdeviceptr hint, unsigned long long flags))                           \
    X(cuMemAddressFree, (CUdeviceptr address, size_t size))                                        \
    X(cuMemCreate, (CUmemGenericAllocationHandle * handle, size_t size,                            \
                    const CUmemAllocationProp *prop, unsigned long long flags))                    \
    X(cuMemRelease, (CUmemGenericAllocationHandle handle))                                         \
    X(cuMemMap, (CUdeviceptr address, size_t size, size_t offset,                                  \
                 CUmemGenericAllocationHandle handle, unsigned long long flags))                   \
    X(cuMemUnmap, (CUdeviceptr address, size_t size))                                              \
    X(cuMemExportToShareableHandle,                                                                \
      (void *descriptor, CUmemGenericAllocationHandle handle, int type, unsigned long long flags)) \
    X(cuMemImportFromShareableHandle,                                                              \
      (CUmemGenericAllocationHandle * handle, void *descriptor, int type))                         \
    X(cuMemSetAccess,                                                                              \
      (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count))

/* What the library uses where the driver has it. docs/drivers.md says from which version. */
#define CUDA_OPTIONAL_CALLS(X)                                                                     \
    X(cuStreamGetCaptureInfo_v2, (CUstream stream, int *status, uint64_t *id, CUgraph *graph,      \
                                  const CUgraphNode **dependencies, size_t *count))                \
    X(cuUserObjectCreate,                                                                          \
      (CUuserObject * object, void *data, CUhostFn destroy, unsigned references, unsigned flags))  \
    X(cuUserObjectRelease, (CUuserObject object, unsigned count))                                  \
    X(cuGraphRetainUserObject,                                                                     \
      (CUgraph graph, CUuserObject object, unsigned count, unsigned flags))                        \
    X(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name))             \
    X(cuLaunchKernel, (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,     \
                       unsigned block_x, unsigned block_y, unsigned block_z,                       \
                       unsigned shared_bytes, CUstream stream, void **parameters, void **extra))   \
    X(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream))      \
    X(cuModuleLoadData, (CUmodule * module, const void *image))                                    \
    X(cuModuleUnload, (CUmodule module))                                                           \
    X(cuLibraryLoadData,                                                                           \
      (CUlibrary * library, const void *image, int *jit_options, void **jit_values,                \
       unsigned jit_count, int *options, void **values, unsigned count))                           \
    X(cuLibraryUnload, (CUlibrary library))                                                        \
    X(cuLibraryGetKernel, (CUkernel * kernel, CUlibrary library, const char *name))                \
    X(cuKernelSetAttribute, (int attribute, int value, CUkernel kernel, CUdevice device))          \
    X(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *data))                          \
    X(cuDevicePrimaryCtxRelease, (CUdevice device))                                                \
    X(cuCtxRecordEvent, (CUcontext context, CUevent event))                                        \
    X(cuStreamGetGreenCtx, (CUstream stream, CUgreenCtx * green))                                  \
    X(cuCtxGetApiVersion, (CUcontext context, unsigned *version))                                  \
    X(cuCtxGetId, (CUcontext context, unsigned long long *id))                                     \
    X(cuStreamGetId, (CUstream stream, unsigned long long *id))

/* What only the command line, the benchmark and the tests call. */
#define CUDA_TOOL_CALLS(X)                                                                         \
    X(cuCtxSynchronize, (void))                                                                    \
    X(cuDeviceGetName, (char *name, int size, CUdevice device))                                    \
    X(cuDevicePrimaryCtxReset_v2, (CUdevice device))                                               \
    X(cuStreamBeginCapture_v2, (CUstream stream, int mode))                                        \
    X(cuStreamEndCapture, (CUstream stream, CUgraph * graph))                                      \
    X(cuGraphDestroy, (CUgraph graph))                                                             \
    X(cuGraphInstantiateWithFlags,                                                                 \
      (CUgraphExec * executable, CUgraph graph, unsigned long long flags))                         \
    X(cuGraphLaunch, (CUgraphExec executable, CUstream stream))                                    \
    X(cuGraphExecDestroy, (CUgraphExec executable))                                                \
    X(cuIpcGetMemHandle, (CUipcMemHandle * handle, CUdeviceptr address))                           \
    X(cuIpcOpenMemHandle_v2, (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags))       \
    X(cuIpcCloseMemHandle, (CUdeviceptr address))                                                  \
    X(cuMemsetD32Async, (CUdeviceptr address, unsigned value, size_t count, CUstream stream))      \
    X(cuMemGetAddressRange_v2, (CUdeviceptr * start, size_t * size, CUdeviceptr address))

/* What the preload library also watches or serves. In a call that ends in _ptsz, stream 0 is the
 * thread's own. A name that is also here with a version is the older form. */
#define CUDA_PRELOAD_CALLS(X)                                                                      \
    X(cuGetProcAddress, (const char *name, void **function, int version, uint64_t flags))          \
    X(cuGetProcAddress_v2,                                                                         \
      (const char *name, void **function, int version, uint64_t flags, int *status))               \
    X(cuMemAllocAsync, (CUdeviceptr * address, size_t size, CUstream stream))                      \
    X(cuMemAllocAsync_ptsz, (CUdeviceptr * address, size_t size, CUstream stream))                 \
    X(cuMemAllocFromPoolAsync,                                                                     \
      (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream))                    \
    X(cuMemAllocFromPoolAsync_ptsz,                                                                \
      (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream))                    \
    X(cuMemFreeAsync, (CUdeviceptr address, CUstream stream))                                      \
    X(cuMemFreeAsync_ptsz, (CUdeviceptr address, CUstream stream))                                 \
    X(cuMemAllocPitch_v2,                                                                          \
      (CUdeviceptr * address, size_t * pitch, size_t width, size_t height, unsigned element_size)) \
    X(cuMemAllocManaged, (CUdeviceptr * address, size_t size, unsigned flags))                     \
    X(cuDeviceGetDefaultMemPool, (CUmemoryPool * pool, CUdevice device))                           \
    X(cuDeviceGetMemPool, (CUmemoryPool * pool, CUdevice device))                                  \
    X(cuDeviceSetMemPool, (CUdevice device, CUmemoryPool pool))                                    \
    X(cuMemGetDefaultMemPool, (CUmemoryPool * pool, CUmemLocation * location, int type))           \
    X(cuMemGetMemPool, (CUmemoryPool * pool, CUmemLocation * location, int type))                  \
    X(cuMemSetMemPool, (CUmemLocation * location, int type, CUmemoryPool pool))                    \
    X(cuMemPoolCreate, (CUmemoryPool * pool, const CUmemPoolProps *properties))                    \
    X(cuMemPoolDestroy, (CUmemoryPool pool))                                                       \
    X(cuMemPoolSetAttribute, (CUmemoryPool pool, int attribute, void *value))                      \
    X(cuMemPoolGetAttribute, (CUmemoryPool pool, int attribute, void *value))                      \
    X(cuMemPoolSetAccess, (CUmemoryPool pool, const CUmemAccessDesc *access, size_t count))        \
    X(cuMemPoolGetAccess, (int *flags, CUmemoryPool pool, CUmemLocation *location))                \
    X(cuMemPoolTrimTo, (CUmemoryPool pool, size_t keep))                                           \
    X(cuPointerGetAttribute, (void *value, int attribute, CUdeviceptr address))                    \
    X(cuPointerGetAttributes,                                                                      \
      (unsigned count, int *attributes, void **values, CUdeviceptr address))                       \
    X(cuPointerSetAttribute, (const void *value, int attribute, CUdeviceptr address))              \
    X(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle * handle, void *address))         \
    X(cuMemGetHandleForAddressRange,                                                               \
      (void *handle, CUdeviceptr address, size_t size, int type, unsigned long long flags))        \
    X(cuIpcOpenMemHandle, (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags))          \
    X(cuFuncGetParamInfo, (CUfunction function, size_t number, size_t * offset, size_t * size))    \
    X(cuKernelGetParamInfo, (CUkernel kernel, size_t number, size_t * offset, size_t * size))      \
    X(cuGraphGetNodes, (CUgraph graph, CUgraphNode * nodes, size_t * count))                       \
    X(cuGraphNodeGetType, (CUgraphNode node, int *type))                                           \
    X(cuGraphKernelNodeGetParams_v2, (CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2 * parameters))  \
    X(cuGraphMemcpyNodeGetParams, (CUgraphNode node, CUDA_MEMCPY3D_v2 * parameters))               \
    X(cuGraphMemsetNodeGetParams, (CUgraphNode node, CUDA_MEMSET_NODE_PARAMS_v1 * parameters))     \
    X(cuGraphChildGraphNodeGetGraph, (CUgraphNode node, CUgraph * graph))                          \
    X(cuCtxGetFlags, (unsigned *flags))                                                            \
    X(cuCtxSetFlags, (unsigned flags))                                                             \
    X(cuStreamCreateWithPriority, (CUstream * stream, unsigned flags, int priority))               \
    X(cuStreamDestroy, (CUstream stream))                                                          \
    X(cuStreamBeginCapture, (CUstream stream))                                                     \
    X(cuStreamBeginCapture_ptsz, (CUstream stream))                                                \
    X(cuStreamBeginCapture_v2_ptsz, (CUstream stream, int mode))                                   \
    X(cuStreamBeginCaptureToGraph,                                                                 \
      (CUstream stream, CUgraph graph, const CUgraphNode *dependencies,                            \
       const CUgraphEdgeData *edges, size_t count, int mode))                                      \
    X(cuStreamBeginCaptureToGraph_ptsz,                                                            \
      (CUstream stream, CUgraph graph, const CUgraphNode *dependencies,                            \
       const CUgraphEdgeData *edges, size_t count, int mode))                                      \
    X(cuStreamEndCapture_ptsz, (CUstream stream, CUgraph * graph))                                 \
    X(cuStreamWaitEvent_ptsz, (CUstream stream, CUevent event, unsigned flags))                    \
    X(cuCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device))                      \
    X(cuCtxCreate_v3, (CUcontext * context, CUexecAffinityParam * affinities, int count,           \
                       unsigned flags, CUdevice device))                                           \
    X(cuCtxCreate_v4,                                                                              \
      (CUcontext * context, CUctxCreateParams * parameters, unsigned flags, CUdevice device))      \
    X(cuCtxAttach, (CUcontext * context, unsigned flags))                                          \
    X(cuCtxDetach, (CUcontext context))                                                            \
    X(cuCtxDestroy, (CUcontext context))                                                           \
    X(cuCtxDestroy_v2, (CUcontext context))                                                        \
    X(cuCtxPushCurrent_v2, (CUcontext context))                                                    \
    X(cuCtxPopCurrent_v2, (CUcontext * context))                                                   \
    X(cuDevicePrimaryCtxRelease_v2, (CUdevice device))                                             \
    X(cuDevicePrimaryCtxReset, (CUdevice device))

/* What only the programs that are tested under the preload library call. */
#define CUDA_CLIENT_CALLS(X)                                                                       \
    X(cuGetErrorString, (CUresult error, const char **text))                                       \
    X(cuStreamAddCallback,                                                                         \
      (CUstream stream, CUstreamCallback callback, void *data, unsigned flags))                    \
    X(cuGraphCreate, (CUgraph * graph, unsigned flags))

#define CUDA_ALL_CALLS(X)                                                                          \
    CUDA_REQUIRED_CALLS(X)                                                                         \
    CUDA_VMM_CALLS(X)                                                                              \
    CUDA_OPTIONAL_CALLS(X)                                                                         \
    CUDA_TOOL_CALLS(X) CUDA_PRELOAD_CALLS(X) CUDA_CLIENT_CALLS(X)

#endif
