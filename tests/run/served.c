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

static void free_if_live(const sluice_range *range, void *unused) {
    (void)unused;
    if (range->state == SLUICE_RANGE_LIVE)
        OK(cu.cuMemFree_v2((uintptr_t)range->ptr));
}

/* The limit also keeps pages at 2 MiB, on a card of any size. */
void start_afresh(void) {
    OK(sluice_configure("limit=1GiB"));
    if (stats_of(0).allocations == 0)
        return;
    OK(cu.cuCtxSynchronize());
    OK(sluice_list_ranges(0, free_if_live, NULL));
    expect_all_returns();
    OK(cu.cuMemPoolSetAttribute(default_pool(0), CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(uint64_t){0}));
    OK(cu.cuMemPoolSetAttribute(default_pool(0), CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
                                &(uint64_t){0}));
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
    uint64_t not_sluices = cu.sluice_sim_held ? cu.sluice_sim_held(0) - stats_of(0).held : 0;
    OK(cu.cuMemPoolTrimTo(default_pool(0), 0));
    EQUAL(stats_of(0).in_use, 0);
    EQUAL(stats_of(0).held, 0);
    if (cu.sluice_sim_held)
        EQUAL(cu.sluice_sim_held(0), not_sluices);
}
