// torch.compile's reduce-overhead mode rolls a pool back to an earlier layout to record a branch.
#ifndef SLUICE_TORCH_CHECKPOINTS_HPP
#define SLUICE_TORCH_CHECKPOINTS_HPP

#include "common.hpp"

namespace sluice_torch::checkpoints {

std::shared_ptr<caching::AllocatorState> save(DeviceIndex device, PoolId pool);
caching::CheckpointDelta restore(DeviceIndex device,
                                 std::shared_ptr<caching::AllocatorState> state);
bool has_exactly(DeviceIndex device, PoolId pool, const std::unordered_set<void *> &expected);

} // namespace sluice_torch::checkpoints

#endif
