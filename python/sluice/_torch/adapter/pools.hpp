// PyTorch's private pools, each of which is one of Sluice's graph pools, and its captures.
#ifndef SLUICE_TORCH_POOLS_HPP
#define SLUICE_TORCH_POOLS_HPP

#include "streams.hpp"

namespace sluice_torch::pools {

using Filter = std::function<bool(cudaStream_t)>;

// Where an allocation goes.
struct Route {
    PoolId pool = no_pool;
    sluice_graph_pool handle = 0; // 0 in a capture, where Sluice knows the pool
    bool is_stock = false;
};

Route route(const Stream &stream);

// A pool with an allocator of its own is left to the stock allocator.
void retain(DeviceIndex device, PoolId id, bool is_stock);
void release(DeviceIndex device, PoolId id);
int use_count(DeviceIndex device, PoolId id);
bool is_stock(DeviceIndex device, PoolId id);

// It has one once it has been allocated to.
sluice_graph_pool handle_of(DeviceIndex device, PoolId id);
PoolId id_of(sluice_graph_pool handle);

// Between these, the allocations that pass the filter go to the pool. `begin` retains it.
void begin(DeviceIndex device, PoolId id, Filter filter);
void end(DeviceIndex device, PoolId id);

bool may_be_capturing(DeviceIndex device);

} // namespace sluice_torch::pools

#endif
