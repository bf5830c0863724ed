// sluice::resource under real RMM on a GPU, with a limit of 64 MiB.
#include "expect.hpp"

#include <rmm/device_buffer.hpp>
#include <rmm/mr/failure_callback_resource_adaptor.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include <numeric>
#include <vector>

namespace {

using resource = sluice::basic_resource<rmm::out_of_memory>;

void is_the_current_resource(cuda::stream_ref stream) {
    rmm::mr::set_current_device_resource(resource{});
    std::vector<int> sent(MIB), received(MIB);
    std::iota(sent.begin(), sent.end(), 0);
    rmm::device_buffer data(sent.data(), 4 * MIB, stream);
    EXPECT(stats().in_use == 4 * MIB);
    data.resize(8 * MIB, stream);
    EXPECT(stats().in_use == 8 * MIB);
    EXPECT(cudaMemcpyAsync(received.data(), data.data(), 4 * MIB, cudaMemcpyDeviceToHost,
                           stream.get()) == cudaSuccess);
    stream.sync();
    EXPECT(received == sent);
    EXPECT(throws<rmm::out_of_memory>("limit", [&] { rmm::device_buffer(65 * MIB, stream); }));
}

void is_a_pools_upstream(cuda::stream_ref stream) {
    rmm::mr::pool_memory_resource pool(sluice::resource{}, 16 * MIB);
    rmm::device_buffer data(MIB, stream, pool);
    EXPECT(stats().in_use == 16 * MIB);
}

// This is how cuDF spills.
void lets_a_callback_make_room(cuda::stream_ref stream) {
    sluice::buffer cached(48 * MIB, 0, stream.get());
    const auto spill = [&](std::size_t, void *) {
        const bool had_any = cached.size() > 0;
        cached.reset();
        return had_any;
    };
    rmm::mr::failure_callback_resource_adaptor<> spilling(resource{}, spill, nullptr);
    rmm::device_buffer data(40 * MIB, stream, spilling);
    EXPECT(stats().in_use == 40 * MIB);
}

} // namespace

int main() {
    cudaStream_t stream = nullptr;
    EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    is_the_current_resource(stream);
    is_a_pools_upstream(stream);
    lets_a_callback_make_room(stream);
    EXPECT(stats().in_use == 0 && cudaDeviceSynchronize() == cudaSuccess);
}
