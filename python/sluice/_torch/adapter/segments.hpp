// Sluice has no segments, so a snapshot shows runs of addresses in their place.
#ifndef SLUICE_TORCH_SEGMENTS_HPP
#define SLUICE_TORCH_SEGMENTS_HPP

#include "ledger.hpp"

namespace sluice_torch {

// Of one pool, or of all. They cover PyTorch's live blocks and Sluice's free memory, and also the
// blocks that `entries` free: PyTorch's viewer replays the history, and looks for their segments.
void add_segments(std::vector<caching::SegmentInfo> &segments, DeviceIndex device, PoolId pool,
                  const std::vector<caching::TraceEntry> &entries);

} // namespace sluice_torch

#endif
