// PyTorch's own streams are never destroyed, so they are attached. An external one may be destroyed
// before the tensors that were allocated on it, which is harmless: a free does not touch it.
#ifndef SLUICE_TORCH_STREAMS_HPP
#define SLUICE_TORCH_STREAMS_HPP

#include "common.hpp"

namespace sluice_torch {

struct Stream {
    cudaStream_t handle = nullptr;
    DeviceIndex device = 0;
    bool is_attached = false;
};

// Attaches it, if it is PyTorch's and not capturing.
Stream meet_stream(c10::cuda::CUDAStream stream);
Stream meet_stream(cudaStream_t handle, DeviceIndex device);

bool is_capturing(cudaStream_t handle);

// A handle by which a call on a block of `device` covers the work that `stream` has queued.
cudaStream_t as_named_on(DeviceIndex device, const Stream &stream);

} // namespace sluice_torch

#endif
