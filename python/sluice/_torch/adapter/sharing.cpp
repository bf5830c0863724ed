#include "sharing.hpp"

#include "ledger.hpp"

#include <dlfcn.h>

namespace sluice_torch {
namespace {

// The runtime has no call for this.
char *start_of_segment(void *ptr) {
    using GetAddressRange = int (*)(void **start, size_t *size, void *inside);
    // An initializer would have a guard, which a library's constructor could meet while dlopen
    // waits for the loader.
    static std::atomic<void *> symbol{nullptr};
    if (!symbol)
        symbol = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemGetAddressRange_v2");
    const auto get_address_range = reinterpret_cast<GetAddressRange>(symbol.load());
    void *start = nullptr;
    TORCH_CHECK(get_address_range && get_address_range(&start, nullptr, ptr) == 0,
                "sluice: the driver cannot find the segment of the block at ", ptr);
    return static_cast<char *>(start);
}

// The stock allocator opens a bare handle, in any process.
caching::ShareableHandle share_by_classic_ipc(void *ptr) {
    cudaIpcMemHandle_t handle{};
    C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, ptr));
    return {static_cast<char *>(ptr) - start_of_segment(ptr),
            std::string(handle.reserved, sizeof handle.reserved)};
}

} // namespace

caching::ShareableHandle share(void *ptr) {
    const std::optional<Block> block = ledger::find(ptr);
    if (!block)
        return stock->shareIpcHandle(ptr);
    const char *backend = nullptr;
    check(sluice_get_backend(block->stream.device, &backend, nullptr));
    if (std::string_view(backend) == "plain")
        return share_by_classic_ipc(ptr);
    sluice_export layout{};
    check(sluice_export_block(ptr, &layout, nullptr, 0));
    return {0, "sluice"};
}

} // namespace sluice_torch
