#include "checkpoints.hpp"

#include "blocks.hpp"

#include <algorithm>

namespace sluice_torch::checkpoints {
namespace {

struct Checkpoint : caching::AllocatorState {
    PoolId pool;
    std::vector<Block> blocks;
};

sluice_graph_pool handle_of_live_pool(DeviceIndex device, PoolId pool) {
    const sluice_graph_pool handle = pools::handle_of(device, pool);
    TORCH_CHECK(handle, "Could not find pool of id (", pool.first, ", ", pool.second, ")");
    return handle;
}

} // namespace

std::shared_ptr<caching::AllocatorState> save(DeviceIndex device, PoolId pool) {
    if (pools::is_stock(device, pool))
        return stock->getCheckpointState(device, pool);
    handle_of_live_pool(device, pool);
    auto saved = std::make_shared<Checkpoint>();
    saved->pool = pool;
    saved->blocks = ledger::list(device, pool);
    return saved;
}

// PyTorch expects every live block to be reported as freed, and every saved one as allocated.
caching::CheckpointDelta restore(DeviceIndex device,
                                 std::shared_ptr<caching::AllocatorState> state) {
    const auto *saved = dynamic_cast<const Checkpoint *>(state.get());
    if (!saved)
        return stock->setCheckpointPoolState(device, std::move(state));
    std::vector<sluice_saved_block> layout;
    layout.reserve(saved->blocks.size());
    for (const Block &block : saved->blocks)
        layout.push_back({block.ptr, block.requested});
    const Stream current = meet_stream(c10::cuda::getCurrentCUDAStream(device));
    check(sluice_graph_pool_restore(handle_of_live_pool(device, saved->pool), layout.data(),
                                    layout.size(), current.handle));

    caching::CheckpointDelta delta;
    for (const Block &block : ledger::list(device, saved->pool)) {
        ledger::remove(block.ptr);
        note_freed(block);
        delta.ptrs_freed.push_back(block.ptr);
    }
    for (const Block &block : saved->blocks) {
        note_allocated(block);
        delta.dataptrs_allocd.emplace_back(block.ptr, block.ptr, free_block,
                                           c10::Device(c10::kCUDA, device));
    }
    return delta;
}

bool has_exactly(DeviceIndex device, PoolId pool, const std::unordered_set<void *> &expected) {
    if (pools::is_stock(device, pool))
        return stock->checkPoolLiveAllocations(device, pool, expected);
    const std::vector<Block> live = ledger::list(device, pool);
    return live.size() == expected.size() &&
           std::all_of(live.begin(), live.end(),
                       [&](const Block &block) { return expected.count(block.ptr) > 0; });
}

} // namespace sluice_torch::checkpoints
