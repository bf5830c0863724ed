// RMM's pool, arena and async resources behind allocator.h. shims.py builds this against the
// installed librmm.
#include "allocator.h"

#include <rmm/error.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_async_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace {

using rmm::mr::arena_memory_resource;
using rmm::mr::cuda_async_memory_resource;
using rmm::mr::cuda_memory_resource;
using rmm::mr::pool_memory_resource;

constexpr size_t ALIGNMENT = rmm::CUDA_ALLOCATION_ALIGNMENT;
constexpr size_t DRIVER_PAGE = size_t{2} << 20;

// RMM wants a block's size back at its free. The timing loop is given one of these as the block,
// which costs a few nanoseconds where a look-up would cost tens.
struct receipt {
    void *address;
    size_t size;
    receipt *next_spare;
};

thread_local receipt *spare_receipts;
thread_local std::string last_message;

// Called by its own type, so that no virtual call is timed. Null between measurements.
template <class Resource> Resource *current;

const char *last_error() {
    return last_message.c_str();
}

// Call inside a handler.
int status_of_exception() {
    try {
        throw;
    } catch (const std::bad_alloc &error) {
        last_message = error.what();
        return SLUICE_OUT_OF_MEMORY;
    } catch (const std::exception &error) {
        last_message = error.what();
        return SLUICE_DRIVER_ERROR;
    }
}

bool synchronize_and_trim(const cuda_async_memory_resource &resource) {
    return cudaDeviceSynchronize() == cudaSuccess &&
           cudaMemPoolTrimTo(resource.pool_handle(), 0) == cudaSuccess;
}

template <class Resource> void *allocate(Resource &resource, size_t size, sluice_stream stream) {
    return resource.allocate(cuda::stream_ref{stream}, size, ALIGNMENT);
}

// It gets the same second chance as the driver's own pool.
void *allocate(cuda_async_memory_resource &resource, size_t size, sluice_stream stream) try {
    return resource.allocate(cuda::stream_ref{stream}, size, ALIGNMENT);
} catch (const rmm::out_of_memory &) {
    if (!synchronize_and_trim(resource))
        throw;
    return resource.allocate(cuda::stream_ref{stream}, size, ALIGNMENT);
}

template <class Resource>
int alloc_block(void * /*context*/, void **block, size_t size, sluice_stream stream) try {
    void *address = allocate(*current<Resource>, size, stream);
    if (!spare_receipts)
        spare_receipts = new receipt{};
    receipt *issued = std::exchange(spare_receipts, spare_receipts->next_spare);
    *issued = {address, size, nullptr};
    *block = issued;
    return SLUICE_OK;
} catch (...) {
    *block = nullptr;
    return status_of_exception();
}

template <class Resource> int free_block(void * /*context*/, void *block, sluice_stream stream) {
    auto *issued = static_cast<receipt *>(block);
    current<Resource>->deallocate(cuda::stream_ref{stream}, issued->address, issued->size,
                                  ALIGNMENT);
    issued->next_spare = std::exchange(spare_receipts, issued);
    return SLUICE_OK;
}

// The driver keeps a little of what it calls free for page tables, so this tries downward.
template <class Resource> Resource *over_all_of(size_t room) {
    for (size_t size = room / DRIVER_PAGE * DRIVER_PAGE;; size -= DRIVER_PAGE) {
        try {
            return new Resource{cuda_memory_resource{}, size};
        } catch (const std::bad_alloc &) {
            if (size <= DRIVER_PAGE)
                throw;
        }
    }
}

// Neither the pool nor the arena joins two pieces, so each needs least when it is given one.
template <class Resource> Resource *make(size_t room) {
    if constexpr (std::is_same_v<Resource, cuda_async_memory_resource>)
        return new Resource{};
    else if (room > 0)
        return over_all_of<Resource>(room);
    else if constexpr (std::is_same_v<Resource, pool_memory_resource>)
        return new Resource{cuda_memory_resource{}, 0};
    else
        return new Resource{cuda_memory_resource{}};
}

template <class Resource> int start(uint64_t room) try {
    current<Resource> = make<Resource>(room);
    return SLUICE_OK;
} catch (...) {
    return status_of_exception();
}

template <class Resource> bool reset() {
    bool emptied = cudaDeviceSynchronize() == cudaSuccess;
    if constexpr (std::is_same_v<Resource, cuda_async_memory_resource>)
        emptied = emptied && (!current<Resource> || synchronize_and_trim(*current<Resource>));
    delete std::exchange(current<Resource>, nullptr);
    return emptied;
}

// One block keeps the runtime's own start out of the first trace's figures.
template <class Resource> int open_as(allocator *subject) {
    subject->calls.alloc = alloc_block<Resource>;
    subject->calls.free = free_block<Resource>;
    subject->start = start<Resource>;
    subject->reset = reset<Resource>;

    void *block = nullptr;
    int status = start<Resource>(0);
    if (status == SLUICE_OK)
        status = alloc_block<Resource>(nullptr, &block, 1, nullptr);
    if (status != SLUICE_OK)
        return status;
    free_block<Resource>(nullptr, block, nullptr);
    last_message = "RMM's resource cannot be emptied";
    return reset<Resource>() ? SLUICE_OK : SLUICE_DRIVER_ERROR;
}

} // namespace

int shim_open(allocator *subject, const char *variant) {
    *subject = allocator{};
    subject->last_error = last_error;
    const std::string_view name = variant;
    if (name == "rmm-pool")
        return open_as<pool_memory_resource>(subject);
    if (name == "rmm-arena")
        return open_as<arena_memory_resource>(subject);
    if (name == "rmm-async")
        return open_as<cuda_async_memory_resource>(subject);
    last_message = "unknown allocator";
    return SLUICE_INVALID_ARGUMENT;
}
