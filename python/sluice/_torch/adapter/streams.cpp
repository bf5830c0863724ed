#include "streams.hpp"

#include <c10/cuda/CUDAGuard.h>

#include <map>

namespace sluice_torch {
namespace {

// PyTorch numbers its own streams of each device from 0 to about a thousand.
constexpr size_t own_stream_ids = 4096;
std::array<std::array<std::atomic<bool>, own_stream_ids>, C10_COMPILE_TIME_MAX_GPUS> attached;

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
        return {handle, device, false}; // an external stream, whose id is its handle
    auto &is_attached = attached.at(static_cast<unsigned char>(device))[id];
    if (C10_UNLIKELY(!is_attached) && !is_capturing(handle) &&
        sluice_attach_stream(device, handle) == SLUICE_OK)
        is_attached = true;
    return {handle, device, is_attached};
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

} // namespace sluice_torch
