// Sluice for C++: an owning buffer, a Thrust allocator and a cuda::mr resource. See sluice.h for
// what a stream means to each call. The buffer needs C++11 and no CUDA header.
#ifndef SLUICE_HPP
#define SLUICE_HPP

#include "sluice.h"

#include <cstddef>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>

#if defined(__CUDACC__) || defined(THRUST_VERSION)
#include <cuda_runtime_api.h>
#include <thrust/device_malloc_allocator.h>
#define SLUICE_WITH_THRUST_
#endif

#if __cplusplus >= 201703L
#if __has_include(<cuda/memory_resource>) && __has_include(<cuda_runtime_api.h>)
#include <cuda/version>
#if CCCL_VERSION >= 3001000 || defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
#include <cuda/memory_resource>
#include <cuda_runtime_api.h>
#define SLUICE_WITH_RESOURCE_
#endif
#endif
#endif

namespace sluice {

// Any failure but running out of GPU memory.
class error : public std::runtime_error {
  public:
    error(sluice_status status, const char *message)
        : std::runtime_error(message), status_(status) {
    }
    sluice_status status() const noexcept {
        return status_;
    }

  private:
    sluice_status status_;
};

// what() is Sluice's whole explanation.
class out_of_memory : public std::bad_alloc {
  public:
    explicit out_of_memory(const char *message) : message_(message) {
    }
    const char *what() const noexcept override {
        return message_.what();
    }

  private:
    std::runtime_error message_; // a string that can be copied without throwing
};

// Throws unless a call of sluice.h succeeded.
template <class OutOfMemory = out_of_memory> void check(sluice_status status) {
    if (status == SLUICE_OUT_OF_MEMORY)
        throw OutOfMemory(sluice_last_error());
    if (status != SLUICE_OK)
        throw error(status, sluice_last_error());
}

// A null stream means what it means to the CUDA calls of the file being compiled. Files may differ
// in that, so each meaning has a namespace of its own.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
inline namespace per_thread_default_stream {
namespace detail {
inline sluice_stream resolve(sluice_stream stream) noexcept {
    return stream ? stream : reinterpret_cast<sluice_stream>(2); // cudaStreamPerThread
}
} // namespace detail
#else
inline namespace legacy_default_stream {
namespace detail {
inline sluice_stream resolve(sluice_stream stream) noexcept {
    return stream;
}
} // namespace detail
#endif

// Owns a block, and frees it behind the work then queued on its stream, which must outlast it.
class buffer {
  public:
    buffer() noexcept = default;
    buffer(std::size_t size, int device, sluice_stream stream)
        : size_(size), stream_(detail::resolve(stream)) {
        check(sluice_alloc(&data_, size, device, stream_));
    }
    buffer(buffer &&other) noexcept {
        swap(other);
    }
    buffer &operator=(buffer &&other) noexcept {
        buffer(std::move(other)).swap(*this);
        return *this;
    }
    ~buffer() {
        (void)sluice_free(data_, stream_);
    }

    void *data() const noexcept {
        return data_;
    }
    std::size_t size() const noexcept {
        return size_;
    }
    sluice_stream stream() const noexcept {
        return stream_;
    }

    // Frees on `stream` instead, which the caller has ordered behind all earlier use.
    void set_stream(sluice_stream stream) noexcept {
        stream_ = detail::resolve(stream);
    }

    // As sluice_record_stream.
    void record_stream(sluice_stream stream) {
        if (data_)
            check(sluice_record_stream(data_, detail::resolve(stream)));
    }

    // Hands the block to the caller, for sluice_free.
    void *release() noexcept {
        void *block = data_;
        data_ = nullptr;
        size_ = 0;
        return block;
    }

    // Frees now and, unlike the destructor, throws if that fails.
    void reset() {
        check(sluice_free(release(), stream_));
    }

  private:
    void swap(buffer &other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(stream_, other.stream_);
    }

    void *data_ = nullptr;
    std::size_t size_ = 0;
    sluice_stream stream_ = nullptr;
};

#if defined(SLUICE_WITH_THRUST_) || defined(SLUICE_WITH_RESOURCE_)
namespace detail {

inline void check_cuda(cudaError_t result) {
    if (result != cudaSuccess)
        throw error(SLUICE_DRIVER_ERROR, cudaGetErrorString(result));
}

inline int current_device() {
    int device = 0;
    check_cuda(cudaGetDevice(&device));
    return device;
}

} // namespace detail
#endif

#ifdef SLUICE_WITH_THRUST_
// For Thrust's containers and for its algorithms' scratch memory. The stream must outlast them.
template <class T> class thrust_allocator : public thrust::device_malloc_allocator<T> {
  public:
    template <class U> struct rebind { using other = thrust_allocator<U>; };
    // A block goes with the stream that it is to be freed on.
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    // On the current device.
    explicit thrust_allocator(sluice_stream stream = nullptr)
        : thrust_allocator(detail::current_device(), stream) {
    }
    thrust_allocator(int device, sluice_stream stream) noexcept
        : device_(device), stream_(detail::resolve(stream)) {
    }
    template <class U>
    thrust_allocator(const thrust_allocator<U> &other) noexcept
        : device_(other.device()), stream_(other.stream()) {
    }

    thrust::device_ptr<T> allocate(std::size_t count) {
        if (count > this->max_size())
            throw std::bad_array_new_length();
        void *block = nullptr;
        check(sluice_alloc_aligned(&block, count * sizeof(T), alignof(T), device_, stream_));
        return thrust::device_ptr<T>(static_cast<T *>(block));
    }
    void deallocate(thrust::device_ptr<T> block, std::size_t) noexcept {
        (void)sluice_free(block.get(), stream_);
    }

    int device() const noexcept {
        return device_;
    }
    sluice_stream stream() const noexcept {
        return stream_;
    }
    __host__ __device__ bool operator==(const thrust_allocator &other) const noexcept {
        return device_ == other.device_ && stream_ == other.stream_;
    }
    __host__ __device__ bool operator!=(const thrust_allocator &other) const noexcept {
        return !(*this == other);
    }

  private:
    int device_;
    sluice_stream stream_;
};
#endif

#ifdef SLUICE_WITH_RESOURCE_
// A cuda::mr resource for one device. It throws OutOfMemory, made from Sluice's explanation.
template <class OutOfMemory> class basic_resource {
  public:
    basic_resource() : device_(detail::current_device()) {
    }
    explicit basic_resource(int device) noexcept : device_(device) {
    }

    void *allocate(cuda::stream_ref stream, std::size_t size, std::size_t alignment = usual) {
        void *block = nullptr;
        check<OutOfMemory>(
            sluice_alloc_aligned(&block, size, alignment, device_, detail::resolve(stream.get())));
        return block;
    }
    void deallocate(cuda::stream_ref stream, void *block, std::size_t,
                    std::size_t = usual) noexcept {
        (void)sluice_free(block, detail::resolve(stream.get()));
    }

    // As cudaMalloc: any stream may use the block at once.
    void *allocate_sync(std::size_t size, std::size_t alignment = usual) {
        const device_scope scope(device_);
        void *block = allocate(cudaStreamPerThread, size, alignment);
        const cudaError_t waited = cudaStreamSynchronize(cudaStreamPerThread);
        if (waited != cudaSuccess)
            deallocate(cudaStreamPerThread, block, size);
        detail::check_cuda(waited);
        return block;
    }
    // As cudaFree: it waits for the device.
    void deallocate_sync(void *block, std::size_t size, std::size_t = usual) noexcept {
        const device_scope scope(device_);
        (void)cudaDeviceSynchronize();
        deallocate(cudaStreamPerThread, block, size);
    }

#if CCCL_VERSION < 3001000 // the same four, as CUDA 13.0 and earlier name them
    void *allocate_async(std::size_t size, std::size_t alignment, cuda::stream_ref stream) {
        return allocate(stream, size, alignment);
    }
    void deallocate_async(void *block, std::size_t size, std::size_t,
                          cuda::stream_ref stream) noexcept {
        deallocate(stream, block, size);
    }
    void *allocate(std::size_t size, std::size_t alignment = usual) {
        return allocate_sync(size, alignment);
    }
    void deallocate(void *block, std::size_t size, std::size_t = usual) noexcept {
        deallocate_sync(block, size);
    }
#endif

    bool operator==(const basic_resource &other) const noexcept {
        return device_ == other.device_;
    }
    bool operator!=(const basic_resource &other) const noexcept {
        return !(*this == other);
    }
    friend constexpr void get_property(const basic_resource &,
                                       cuda::mr::device_accessible) noexcept {
    }

  private:
    static constexpr std::size_t usual = 256; // cudaMalloc's alignment

    // Sluice reports a bad device; here it only stays as it was.
    class device_scope {
      public:
        explicit device_scope(int device) noexcept {
            switched_ = cudaGetDevice(&previous_) == cudaSuccess && previous_ != device &&
                        cudaSetDevice(device) == cudaSuccess;
        }
        device_scope(const device_scope &) = delete;
        ~device_scope() {
            if (switched_)
                (void)cudaSetDevice(previous_);
        }

      private:
        int previous_ = 0;
        bool switched_;
    };

    int device_;
};

using resource = basic_resource<out_of_memory>;
#endif

} // inline namespace
} // namespace sluice

#undef SLUICE_WITH_THRUST_
#undef SLUICE_WITH_RESOURCE_

#endif
