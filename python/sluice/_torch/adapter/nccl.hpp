// PyTorch's NCCL backend registers the segments that a snapshot lists, for register_mem_pool and
// under TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK. NCCL then takes their pages never to change,
// so it must not learn of Sluice's. Collectives give the same results on unregistered memory.
#ifndef SLUICE_TORCH_NCCL_HPP
#define SLUICE_TORCH_NCCL_HPP

namespace sluice_torch {

// Whether a method of that backend is among the nearest callers. It takes milliseconds.
bool is_called_by_nccl();

} // namespace sluice_torch

#endif
