// sluice::thrust_allocator on a GPU, under a limit of 64 MiB.
#include "expect.hpp"

#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

using numbers = thrust::device_vector<int, sluice::thrust_allocator<int>>;

constexpr int COUNT = 1 << 20;

static void backs_a_vector_and_a_sort(cudaStream_t stream) {
    numbers values(COUNT);
    EXPECT(stats().in_use == COUNT * sizeof(int));
    thrust::sequence(values.begin(), values.end(), COUNT, -1);
    const uint64_t before = stats().allocations;
    sluice::thrust_allocator<char> scratch(stream);
    thrust::sort(thrust::cuda::par(scratch).on(stream), values.begin(), values.end());
    EXPECT(stats().allocations > before && stats().in_use == COUNT * sizeof(int));
    values.resize(3 * COUNT, 7);
    EXPECT(values[0] == 1 && values[COUNT - 1] == COUNT && values.back() == 7);
}

static void moves_with_its_stream(cudaStream_t stream) {
    numbers from(10, 3, sluice::thrust_allocator<int>(stream));
    numbers to(5);
    to = std::move(from);
    EXPECT(to.get_allocator().stream() == stream && to[9] == 3);
}

int main() {
    cudaStream_t stream = nullptr;
    EXPECT(cudaStreamCreate(&stream) == cudaSuccess);
    backs_a_vector_and_a_sort(stream);
    moves_with_its_stream(stream);
    EXPECT(throws<sluice::out_of_memory>("limit", [] { numbers too_many(17 * COUNT); }));
    EXPECT(
        throws<std::bad_alloc>("", [] { sluice::thrust_allocator<int>().allocate(SIZE_MAX / 2); }));
    EXPECT(stats().in_use == 0 && cudaDeviceSynchronize() == cudaSuccess);
}
