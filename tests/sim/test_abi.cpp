// Compares driver/cuda_abi.h with the toolkit's cuda.h. A difference fails the compilation.
#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <type_traits>
#include <utility>

static const CUstream real_legacy = CU_STREAM_LEGACY;
static const CUstream real_per_thread = CU_STREAM_PER_THREAD;
static constexpr unsigned real_portable = CU_MEMHOSTALLOC_PORTABLE;
#undef CU_MEMHOSTALLOC_PORTABLE
#undef CU_STREAM_LEGACY
#undef CU_STREAM_PER_THREAD

namespace ours {
#include "../../preload/newer_calls.h"
#include "driver/cuda_abi.h"

// The # and ## keep cuda.h's macros from turning a name into a newer symbol's.
#define DECLARE(name, parameters)                                                                  \
    using type_##name = CUresult parameters;                                                       \
    constexpr char symbol_##name[] = #name;
CUDA_ALL_CALLS(DECLARE)
CUDA_NEWER_CALLS(DECLARE)

static bool default_streams_match() {
    return (void *)CU_STREAM_LEGACY == real_legacy &&
           (void *)CU_STREAM_PER_THREAD == real_per_thread;
}
} // namespace ours

#define COMPARE_CONSTANT(name, value) static_assert(static_cast<int>(::name) == (value), #name);
CUDA_CONSTANTS(COMPARE_CONSTANT)

static_assert(CU_MEMHOSTALLOC_PORTABLE == real_portable);

#define COMPARE_FIELD(type, field)                                                                 \
    static_assert(sizeof(ours::type) == sizeof(::type) &&                                          \
                      offsetof(ours::type, field) == offsetof(::type, field) &&                    \
                      sizeof(ours::type{}.field) == sizeof(::type{}.field),                        \
                  #type "." #field)
COMPARE_FIELD(CUuuid, bytes);
COMPARE_FIELD(CUipcMemHandle, reserved);
COMPARE_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, func);
COMPARE_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes);
COMPARE_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams);
COMPARE_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, extra);
COMPARE_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, kern);
COMPARE_FIELD(CUDA_MEMCPY3D_v2, srcDevice);
COMPARE_FIELD(CUDA_MEMCPY3D_v2, dstDevice);
COMPARE_FIELD(CUDA_MEMSET_NODE_PARAMS_v1, dst);
COMPARE_FIELD(CUmemLocation, type);
COMPARE_FIELD(CUmemLocation, id);
COMPARE_FIELD(CUmemAccessDesc, location);
COMPARE_FIELD(CUmemAccessDesc, flags);
COMPARE_FIELD(CUmemPoolProps, allocType);
COMPARE_FIELD(CUmemPoolProps, handleTypes);
COMPARE_FIELD(CUmemPoolProps, location);
COMPARE_FIELD(CUmemPoolProps, win32SecurityAttributes);
COMPARE_FIELD(CUmemPoolProps, maxSize);
COMPARE_FIELD(CUmemPoolProps, usage);
COMPARE_FIELD(CUmemPoolProps, reserved);
COMPARE_FIELD(CUmemAllocationProp, type);
COMPARE_FIELD(CUmemAllocationProp, requestedHandleTypes);
COMPARE_FIELD(CUmemAllocationProp, location);
COMPARE_FIELD(CUmemAllocationProp, win32HandleMetaData);
COMPARE_FIELD(CUmemAllocationProp, allocFlags.compressionType);
COMPARE_FIELD(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);
COMPARE_FIELD(CUmemAllocationProp, allocFlags.usage);
COMPARE_FIELD(CUmemAllocationProp, allocFlags.reserved);

// The depth of pointers and the size of what lies behind them; opaque types have no size.
template <class T, class = void> constexpr size_t shape = 0;
template <class T>
constexpr size_t shape<T, std::enable_if_t<!std::is_pointer_v<T> && sizeof(T)>> = sizeof(T);
template <class T> constexpr size_t shape<T *> = 1000 + shape<std::remove_cv_t<T>>;

template <class Ours, class Real> constexpr bool same_call = false;
template <class R, class... P, class S, class... Q>
constexpr bool same_call<R(P...), S(Q...)> =
    std::is_same_v<std::index_sequence<shape<R>, shape<P>...>,
                   std::index_sequence<shape<S>, shape<Q>...>>;

static_assert(!same_call<int(int *), int(long *)> && !same_call<int(int), int(int, int)>);

// This is compiled twice. Only the header's internal view declares every symbol under its own name,
// and only its public view tells which are superseded.
#ifdef __CUDA_API_VERSION_INTERNAL
#define COMPARE_CALL(name, parameters)                                                             \
    static_assert(same_call<ours::type_##name, decltype(::name)>, #name);
#else
constexpr bool kept_for_old_drivers(std::string_view symbol) {
    return symbol == "cuDeviceGetUuid" || symbol == "cuStreamGetCaptureInfo" ||
           symbol == "cuEventElapsedTime" || symbol == "cuDevicePrimaryCtxRelease";
}

#define EXPANDED(name) #name
#define COMPARE_CALL(name, parameters)                                                             \
    static_assert(std::string_view(ours::symbol_##name) == EXPANDED(name) ||                       \
                      kept_for_old_drivers(#name),                                                 \
                  #name " is superseded");
#endif
CUDA_REQUIRED_CALLS(COMPARE_CALL)
CUDA_VMM_CALLS(COMPARE_CALL)
CUDA_OPTIONAL_CALLS(COMPARE_CALL)
CUDA_TOOL_CALLS(COMPARE_CALL)
CUDA_CLIENT_CALLS(COMPARE_CALL)
// Programs still call the superseded forms, so the preload library needs them all.
#ifdef __CUDA_API_VERSION_INTERNAL
CUDA_PRELOAD_CALLS(COMPARE_CALL)
#if CUDA_VERSION >= 13030
CUDA_NEWER_CALLS(COMPARE_CALL)
#endif
#endif

int main() {
    if (ours::default_streams_match())
        return 0;
    std::puts("the default streams' handles differ");
    return 1;
}
