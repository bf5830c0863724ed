// Uses DALI's default device allocator as its pipelines do, and prints what Sluice counted, as
// JSON. It runs under `sluice run`, with a limit below TOO_MUCH.
#include <dali/core/mm/default_resources.h>
#include <sluice.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

namespace {

constexpr size_t BLOCK = size_t{32} << 20;
constexpr size_t TOO_MUCH = size_t{1} << 30;

void check(int status, const char *what) {
    if (status == 0)
        return;
    std::fprintf(stderr, "%s failed with %d\n", what, status);
    std::exit(1);
}

sluice_stats counters(const char *tag) {
    sluice_stats stats{};
    stats.size = sizeof stats;
    check(tag ? sluice_get_tag_stats(0, tag, &stats) : sluice_get_stats(0, &stats), "counting");
    return stats;
}

bool holds(const void *block, char value, cudaStream_t stream) {
    std::vector<char> back(BLOCK);
    check(cudaMemcpyAsync(back.data(), block, BLOCK, cudaMemcpyDefault, stream), "copying");
    check(cudaStreamSynchronize(stream), "waiting");
    return std::all_of(back.begin(), back.end(), [=](char each) { return each == value; });
}

bool runs_out(dali::mm::device_async_resource &resource, cudaStream_t stream) {
    try {
        resource.deallocate_async(resource.allocate_async(TOO_MUCH, stream), TOO_MUCH, stream);
        return false;
    } catch (const std::bad_alloc &) {
        return true;
    }
}

size_t held_once_idle() {
    for (int tries = 0; tries < 3000 && counters(nullptr).held > 0; tries++)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return counters(nullptr).held;
}

} // namespace

int main() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    auto &resource = *dali::mm::GetDefaultDeviceResource(0);

    void *ordered = resource.allocate_async(BLOCK, stream);
    void *immediate = resource.allocate(BLOCK);
    check(cudaMemsetAsync(ordered, 1, BLOCK, stream), "filling");
    check(cudaMemsetAsync(immediate, 2, BLOCK, stream), "filling");
    size_t in_use = counters("dali").in_use;
    bool ran_out = runs_out(resource, stream);
    bool intact = holds(ordered, 1, stream) && holds(immediate, 2, stream);
    resource.deallocate_async(ordered, BLOCK, stream);
    resource.deallocate(immediate, BLOCK);

    std::printf(R"({"mib_in_use": %zu, "ran_out": %d, "intact": %d, "held_once_idle": %zu})",
                in_use >> 20, ran_out, intact, held_once_idle());
}
