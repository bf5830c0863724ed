#include "streams.hpp"

#include <c10/cuda/CUDAGuard.h>

#include <map>

namespace sluice_torch {
namespace {

// PyTorch numbers its own streams of each device from 0 to about a thousand.
constexpr size_t own_stream_ids = 4096;
std::array<std::array<std::atomic<bool>, own_stream_ids>, C10_COMPILE_TIME_MAX_GPUS> attached;

struct PutOffFrees {
    // The id is part of it, since the driver gives a destroyed stream's handle to the next one.
    using Key = std::tuple<DeviceIndex, cudaStream_t, unsigned long long>;

    std::mutex mutex; // guards `blocks`
    std::map<Key, std::vector<void *>> blocks;
};

void free_what_was_put_off(const Stream &alive, unsigned long long id) {
    auto &put_off = immortal<PutOffFrees>();
    std::unique_lock lock(put_off.mutex);
    auto entry = put_off.blocks.extract({alive.device, alive.handle, id});
    lock.unlock();
    if (entry) {
        for (void *ptr : entry.mapped())
            warn_on_failure(sluice_free(ptr, alive.handle));
    }
}

Stream meet_external_stream(cudaStream_t handle, DeviceIndex device) {
    Stream met{handle, 0, device, true, false};
    // Asking a capturing stream for its id would ruin the capture.
    if (!is_capturing(handle) && cudaStreamGetId(handle, &met.id) != cudaSuccess)
        (void)cudaGetLastError();
    free_what_was_put_off(met, met.id);
    free_what_was_put_off(met, 0);
    return met;
}

} // namespace

bool is_capturing(cudaStream_t handle) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    if (cudaStreamIsCapturing(handle, &status) != cudaSuccess)
        (void)cudaGetLastError();
    return status != cudaStreamCaptureStatusNone;
}

Stream meet_stream(c10::cuda::CUDAStream stream) {
    cudaStream_t handle = stream.stream();
    const DeviceIndex device = stream.device_index();
    const auto id = static_cast<uintptr_t>(stream.id());
    if (C10_UNLIKELY(id >= own_stream_ids || (id && id == reinterpret_cast<uintptr_t>(handle))))
        return meet_external_stream(handle, device);
    auto &is_attached = attached.at(static_cast<unsigned char>(device))[id];
    if (C10_UNLIKELY(!is_attached) && !is_capturing(handle) &&
        sluice_attach_stream(device, handle) == SLUICE_OK)
        is_attached = true;
    return {handle, 0, device, false, is_attached};
}

Stream meet_stream(cudaStream_t handle, DeviceIndex device) {
    const auto current = c10::cuda::getCurrentCUDAStream(device);
    return meet_stream(
        current.stream() == handle ? current : c10::cuda::getStreamFromExternal(handle, device));
}

// To Sluice the null stream is that of the block's device, so another device's needs a follower.
cudaStream_t as_named_on(DeviceIndex device, const Stream &stream) {
    if (stream.handle || stream.device == device)
        return stream.handle;
    struct Followers {
        std::mutex mutex; // guards the rest
        std::map<DeviceIndex, std::pair<cudaStream_t, cudaEvent_t>> by_device;
    };
    auto &followers = immortal<Followers>();
    const c10::cuda::CUDAGuard guard(stream.device);
    const Lock lock(followers.mutex);
    auto &[follower, event] = followers.by_device[stream.device];
    if (!follower) {
        C10_CUDA_CHECK_WARN(cudaStreamCreateWithFlags(&follower, cudaStreamNonBlocking));
        C10_CUDA_CHECK_WARN(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    }
    C10_CUDA_CHECK_WARN(cudaEventRecord(event, nullptr));
    C10_CUDA_CHECK_WARN(cudaStreamWaitEvent(follower, event, 0));
    return follower;
}

void free_on_external_stream(void *ptr, const Stream &stream) {
    auto &put_off = immortal<PutOffFrees>();
    {
        const Lock lock(put_off.mutex);
        put_off.blocks[{stream.device, stream.handle, stream.id}].push_back(ptr);
    }
    if (c10::cuda::getCurrentCUDAStream(stream.device).stream() == stream.handle)
        meet_external_stream(stream.handle, stream.device);
}

bool finish_external_frees(DeviceIndex device) {
    auto &put_off = immortal<PutOffFrees>();
    std::vector<void *> blocks;
    {
        const Lock lock(put_off.mutex);
        auto each = put_off.blocks.lower_bound({device, nullptr, 0});
        for (; each != put_off.blocks.end() && std::get<0>(each->first) == device;
             each = put_off.blocks.erase(each))
            blocks.insert(blocks.end(), each->second.begin(), each->second.end());
    }
    if (blocks.empty())
        return false;
    const c10::cuda::CUDAGuard guard(device);
    C10_CUDA_CHECK(cudaDeviceSynchronize());
    for (void *ptr : blocks)
        warn_on_failure(sluice_free(ptr, nullptr));
    return true;
}

} // namespace sluice_torch
