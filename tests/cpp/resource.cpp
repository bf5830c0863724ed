// sluice::resource against libcu++'s concepts, on two simulated cards with a limit of 64 MiB each.
#include "simulated.hpp"

// The real runtime cannot start on the simulated driver.
cudaError_t cudaGetDevice(int *device) {
    return static_cast<cudaError_t>(cuCtxGetDevice(device));
}
cudaError_t cudaSetDevice(int device) {
    return enter(device) ? cudaSuccess : cudaErrorInvalidDevice;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return static_cast<cudaError_t>(cuStreamSynchronize(stream));
}
cudaError_t cudaDeviceSynchronize() {
    return static_cast<cudaError_t>(cuCtxSynchronize());
}
const char *cudaGetErrorString(cudaError_t) {
    return "a CUDA error";
}

namespace {

using cuda::mr::device_accessible;

// More than half the limit, so that each block takes the bytes of the one before.
constexpr std::size_t MOST = 48 * MIB;

static_assert(cuda::mr::resource_with<sluice::resource, device_accessible>);
static_assert(!cuda::mr::resource_with<sluice::resource, cuda::mr::host_accessible>);

void serves_through_libcudacxx() {
    sluice::resource resource;
    CUstream stream = make_stream();
#if CCCL_VERSION < 3001000
    cuda::mr::async_resource_ref<device_accessible> erased{resource};
    void *block = erased.allocate_async(1000, 4096, stream);
    void *waited = erased.allocate(24, 8);
    EXPECT(stats().in_use == 1024);
    erased.deallocate_async(block, 1000, 4096, stream);
    erased.deallocate(waited, 24, 8);
#else
    cuda::mr::resource_ref<device_accessible> erased{resource};
    void *block = erased.allocate(stream, 1000, 4096);
    void *waited = erased.allocate_sync(24, 8);
    EXPECT(stats().in_use == 1024);
    erased.deallocate(stream, block, 1000, 4096);
    erased.deallocate_sync(waited, 24, 8);
#endif
}

void aligns() {
    sluice::resource resource;
    sluice::buffer first(1, 0, nullptr);
    void *block = resource.allocate_sync(1, 64 * 1024);
    EXPECT(reinterpret_cast<uintptr_t>(block) % (64 * 1024) == 0);
    resource.deallocate_sync(block, 1);
    EXPECT(throws<sluice::error>("align", [&] { resource.allocate_sync(1, 3); }));
}

// The simulator finds a race if any of these calls is not ordered behind the one before.
void orders_every_reuse_on(int device) {
    sluice::resource resource(device);
    EXPECT(enter(device));
    CUstream streams[] = {make_stream(), make_stream(), make_stream()};
    EXPECT(enter(0));

    void *block = resource.allocate(streams[0], MOST);
    fill(block, MOST, streams[0]);
    resource.deallocate(streams[0], block, MOST);
    block = resource.allocate_sync(MOST);
    EXPECT(stats(device).in_use == MOST);
    fill(block, MOST, streams[1]);
    resource.deallocate_sync(block, MOST);
    block = resource.allocate(streams[2], MOST);
    fill(block, MOST, streams[2]);
    resource.deallocate(streams[2], block, MOST);

    EXPECT(resource.allocate(streams[2], 0) == nullptr);
    EXPECT(sluice::resource() == sluice::resource(0));
}

void throws_what_it_is_told_to() {
    EXPECT(
        throws<sluice::out_of_memory>("limit", [] { sluice::resource().allocate_sync(65 * MIB); }));
    sluice::basic_resource<std::length_error> other;
    EXPECT(throws<std::length_error>("limit", [&] { other.allocate_sync(65 * MIB); }));
}

} // namespace

int main() {
    EXPECT(enter(0));
    serves_through_libcudacxx();
    aligns();
    orders_every_reuse_on(0);
    orders_every_reuse_on(1);
    throws_what_it_is_told_to();
    EXPECT(sluice::resource(0) != sluice::resource(1));
    EXPECT(stats(0).in_use == 0 && stats(1).in_use == 0);
}
