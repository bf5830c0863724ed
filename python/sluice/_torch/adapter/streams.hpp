// PyTorch's own streams are never destroyed, so they are attached. An external one may be destroyed
// before the tensors that were allocated on it, so it is named only while it is known to be alive.
#ifndef SLUICE_TORCH_STREAMS_HPP
#define SLUICE_TORCH_STREAMS_HPP

#include "common.hpp"

namespace sluice_torch {

struct Stream {
    cudaStream_t handle = nullptr;
    unsigned long long id = 0; // the driver's, of an external stream outside a capture
    DeviceIndex device = 0;
    bool is_external = false;
    bool is_attached = false;
};

// Attaches it, if it is PyTorch's and not capturing.
Stream meet_stream(c10::cuda::CUDAStream stream);
Stream meet_stream(cudaStream_t handle, DeviceIndex device);

bool is_capturing(cudaStream_t handle);

// A handle by which a call on a block of `device` covers the work that `stream` has queued.
cudaStream_t as_named_on(DeviceIndex device, const Stream &stream);

// The free is put off until the stream is next met as the current one, which may be at once.
void free_on_external_stream(void *ptr, const Stream &stream);

// Makes the frees that were put off, after a wait for the device. Not during a capture.
bool finish_external_frees(DeviceIndex device);

} // namespace sluice_torch

#endif
