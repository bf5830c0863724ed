/* Contexts that are created, reset or joined as peers. */
#include "harness.h"
#include "sluice.h"

static void a_reset_after_a_fault_frees_plain_allocations(void) {
    OK(sluice_configure("serve=all"));
    (void)new_segment(24 * MIB);
    cu.sluice_sim_poison(0);
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    (void)new_segment(MIB);
    sluice_stats stats = {.size = sizeof stats};
    OK(sluice_get_stats(0, &stats));
    EQUAL(stats.in_use, MIB);
}

static void a_reset_that_would_end_a_pools_plain_block_is_refused(void) {
    OK(sluice_configure("backend=plain"));
    CUdeviceptr block = new_block(MIB, NULL);
    fill(block, MIB, 7, NULL);
    EQUAL(cu.cuDevicePrimaryCtxReset_v2(0), CUDA_ERROR_NOT_SUPPORTED);
    EQUAL(read_word(block, NULL), 7);
    OK(cu.cuMemFreeAsync(block, NULL));
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
}

static void plain_blocks_may_be_freed_after_a_fault_and_a_reset(void) {
    OK(sluice_configure("backend=plain"));
    CUdeviceptr blocks[] = {new_block(MIB, NULL), new_block(MIB, NULL)};
    cu.sluice_sim_poison(0);
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    OK(cu.cuMemFreeAsync(blocks[0], NULL));
    OK(cu.cuMemFree_v2(blocks[1]));
    (void)new_block(KIB, NULL);
    EQUAL(pool_figure(default_pool(0), CU_MEMPOOL_ATTR_USED_MEM_CURRENT), KIB);
}

static void expect_no_wait(CUstream stream) {
    (void)new_block(KIB, stream);
    OK(cu.cuEventQuery(recorded_on(stream)));
}

static void streams_of_created_contexts_do_not_wait_for_each_other(void) {
    (void)new_context();
    CUdeviceptr block = new_block(4 * MIB, NULL);
    Gate gate = close_gate(NULL);
    OK(cu.cuMemFreeAsync(block, NULL));
    (void)new_context();
    expect_no_wait(NULL);
    for (int i = 0; i < 300; i++)
        expect_no_wait(new_stream());
    open_gate(&gate);
}

static void the_program_is_first_to_enable_peer_access(void) {
    OK(sluice_configure("backend=plain"));
    CUcontext first = use_device(0);
    (void)new_block(MIB, NULL);
    use_device(1);
    (void)new_block(MIB, NULL);
    OK(cu.cuCtxEnablePeerAccess(first, 0));
    EQUAL(cu.cuCtxEnablePeerAccess(first, 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

static const Test tests[] = {
    {TEST(a_reset_after_a_fault_frees_plain_allocations)},
    {TEST(a_reset_that_would_end_a_pools_plain_block_is_refused), .prints = "1 live block from"},
    {TEST(plain_blocks_may_be_freed_after_a_fault_and_a_reset)},
    {TEST(streams_of_created_contexts_do_not_wait_for_each_other)},
    {TEST(the_program_is_first_to_enable_peer_access)}};
TEST_MAIN(tests)
