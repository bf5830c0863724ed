// PyTorch's caching allocator, or Sluice's adapter in its place, behind allocator.h. shims.py
// builds this against the installed PyTorch.
#include "allocator.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <dlfcn.h>

#include <stdexcept>
#include <string>
#include <vector>

// libtorch_cuda would call it, and is not loaded here. No header declares it.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}

namespace {

namespace cache = c10::cuda::CUDACachingAllocator;

thread_local std::string last_message;

// PyTorch threw from the middle of a call, so its state is in doubt.
std::atomic<bool> interrupted{false};

const char *last_error() {
    return last_message.c_str();
}

bool mentions(const char *text) {
    return last_message.find(text) != std::string::npos;
}

// Call inside a handler.
int status_of_exception() {
    try {
        throw;
    } catch (const c10::OutOfMemoryError &error) {
        last_message = error.what_without_backtrace();
        return SLUICE_OUT_OF_MEMORY;
    } catch (const c10::Error &error) {
        last_message = error.what_without_backtrace();
    } catch (const std::exception &error) {
        last_message = error.what();
    }
    interrupted = true;
    // A full card has two more guises: the driver has no room for a mapping's page tables, or the
    // query that words PyTorch's out-of-memory message fails, as it does in some containers.
    const bool full = mentions("out of memory") || mentions("RunningProcesses");
    return full ? SLUICE_OUT_OF_MEMORY : SLUICE_DRIVER_ERROR;
}

int alloc_block(void * /*context*/, void **block, size_t size, sluice_stream stream) try {
    *block = cache::raw_alloc_with_stream(size, stream);
    return SLUICE_OK;
} catch (...) {
    *block = nullptr;
    return status_of_exception();
}

int free_block(void * /*context*/, void *block, sluice_stream /*stream*/) try {
    cache::raw_delete(block);
    return SLUICE_OK;
} catch (...) {
    return status_of_exception();
}

// ---- As a tensor's storage is made and dropped: on PyTorch's own streams, from one thread ----

std::vector<std::pair<sluice_stream, c10::cuda::CUDAStream>> own_streams;
sluice_stream current_stream = nullptr;
c10::DeleterFnPtr deleter = nullptr;

int add_stream(sluice_stream stream) try {
    own_streams.emplace_back(stream, own_streams.empty() ? c10::cuda::getDefaultCUDAStream()
                                                         : c10::cuda::getStreamFromPool());
    return SLUICE_OK;
} catch (...) {
    return status_of_exception();
}

void switch_to(sluice_stream stream) {
    for (const auto &[named, own] : own_streams) {
        if (named == stream)
            c10::cuda::setCurrentCUDAStream(own);
    }
    current_stream = stream;
}

int alloc_storage(void * /*context*/, void **block, size_t size, sluice_stream stream) try {
    if (stream != current_stream)
        switch_to(stream);
    *block = cache::get()->allocate(size).release_context();
    return SLUICE_OK;
} catch (...) {
    *block = nullptr;
    return status_of_exception();
}

int free_storage(void * /*context*/, void *block, sluice_stream /*stream*/) {
    deleter(block);
    return SLUICE_OK;
}

void use_storages(allocator *subject) {
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    deleter = cache::get()->allocate(1).get_deleter();
    subject->calls.alloc = alloc_storage;
    subject->calls.free = free_storage;
    subject->prepare = add_stream;
}

void install_adapter() {
    const char *path = std::getenv("SLUICE_BENCH_ADAPTER");
    void *adapter = path ? dlopen(path, RTLD_NOW) : nullptr;
    void *install = adapter ? dlsym(adapter, "sluice_torch_install") : nullptr;
    if (!install)
        throw std::runtime_error(path ? dlerror() : "SLUICE_BENCH_ADAPTER is not set");
    if (const char *failure = reinterpret_cast<const char *(*)(void *)>(install)(nullptr))
        throw std::runtime_error(failure);
}

// ---- Opening ----

bool reset() try {
    if (interrupted)
        return false;
    cache::emptyCache();
    constexpr auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    return cache::getDeviceStats(0).reserved_bytes[all].current == 0;
} catch (...) {
    return false;
}

// PyTorch falls back to ordinary segments with at most a warning, so look at one that it made.
void prove_mode(bool expandable) {
    void *block = cache::raw_alloc_with_stream(1, nullptr);
    const auto segments = cache::snapshot().segments;
    cache::raw_delete(block);
    if (cache::name() != "native" || segments.empty())
        throw std::runtime_error("PyTorch is not using its caching allocator");
    if (segments.front().is_expandable != expandable)
        throw std::runtime_error("PyTorch ignored the expandable_segments setting");
}

} // namespace

int shim_open(allocator *subject, const char *variant) try {
    *subject = allocator{};
    subject->calls.alloc = alloc_block;
    subject->calls.free = free_block;
    subject->last_error = last_error;
    subject->reset = reset;

    cache::init(c10::cuda::device_count_ensure_non_zero());
    const std::string name = variant;
    prove_mode(name == "torch-expandable");
    if (name == "torch-storages")
        use_storages(subject);
    if (!reset())
        throw std::runtime_error("PyTorch's cache cannot be emptied");
    if (name == "sluice-adapter") {
        install_adapter();
        use_storages(subject);
        subject->is_sluice = true;
    }
    return SLUICE_OK;
} catch (...) {
    return status_of_exception();
}
