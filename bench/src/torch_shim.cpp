// PyTorch's caching allocator behind allocator.h. shims.py builds this against the installed
// PyTorch.
#include "allocator.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <stdexcept>
#include <string>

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
    prove_mode(std::string(variant) == "torch-expandable");
    if (!reset())
        throw std::runtime_error("PyTorch's cache cannot be emptied");
    return SLUICE_OK;
} catch (...) {
    return status_of_exception();
}
