#include "served.h"

bool is_served(CUdeviceptr address) {
    sluice_block_info info = {.size = sizeof info};
    return sluice_get_block_info((void *)(uintptr_t)address, &info) == SLUICE_OK;
}

sluice_stats stats_of(int device) {
    sluice_stats stats = {.size = sizeof stats};
    OK(sluice_get_stats(device, &stats));
    return stats;
}

Gate free_behind_a_gate(CUstream stream) {
    CUdeviceptr block = new_block(BIG, stream);
    CHECK(is_served(block));
    Gate gate = close_gate(stream);
    fill(block, BIG, 1, stream);
    OK(cu.cuMemFreeAsync(block, stream));
    return gate;
}

void expect_safe_reuse(const Gate *gate, CUstream stream) {
    CUdeviceptr block = new_block(BIG, stream);
    CHECK(is_served(block));
    fill(block, BIG, 2, stream);
    STILL_CLOSED(*gate);
    open_gate(gate);
    OK(cu.cuEventSynchronize(gate->passed));
    EQUAL(read_word(block, stream), 2);
    OK(cu.cuMemFreeAsync(block, stream));
}

void expect_all_returns(void) {
    OK(cu.cuCtxSynchronize());
    OK(cu.cuMemPoolTrimTo(default_pool(0), 0));
    EQUAL(stats_of(0).in_use, 0);
    EQUAL(stats_of(0).held, 0);
    if (cu.sluice_sim_held)
        EQUAL(cu.sluice_sim_held(0), 0);
}
