/* A free by PyTorch's or CuPy's stream-ordered calls keeps the promises of their own allocators. */
#include "owners.h"

static void the_owner_has_its_block_back_at_once(void) {
    CUstream owners[] = {new_stream(), NULL, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < 3; i++) {
        late_read pending = read_late_and_free(owners[i]);
        order(pending.reader, owners[i]);
        CUdeviceptr again = take(BIG, owners[i]);
        EQUAL(again, pending.block);
        STILL_CLOSED(pending.gate);
        fill(again, BIG, 7, owners[i]);
        drop(again, owners[i]);
        expect_right_read(&pending);
    }
}

static void a_third_stream_waits_for_the_reader(void) {
    late_read pending = read_late_and_free(new_stream());
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

static void so_does_another_framework_on_the_same_stream(void) {
    CUstream stream = new_stream();
    const char *others[] = {CUPY, STAND_INS "libdali.so"};
    for (size_t i = 0; i < 2; i++) {
        become(PYTORCH);
        late_read pending = read_late_and_free(stream);
        become(others[i]);
        overwrite_on(stream);
        expect_right_read(&pending);
    }
}

static void other_frameworks_wait_only_for_the_freeing_stream(void) {
    become(STAND_INS "libdali.so");
    Gate unrelated = close_gate(new_stream());
    overwrite_on(new_stream());
    CUstream next = new_stream();
    overwrite_on(next);
    OK(cu.cuStreamSynchronize(next));
    empty_cache();
    STILL_CLOSED(unrelated);
    open_gate(&unrelated);
}

static void empty_cache_waits_and_gives_all_back(void) {
    late_read pending = read_late_and_free(new_stream());
    empty_cache();
    EQUAL(stats().held, 0);
    EQUAL(*pending.seen, 1);
}

static uint64_t reserved(void) {
    uint64_t bytes = 0;
    OK(framework((void *)cu.cuMemPoolGetAttribute, (uintptr_t)default_pool(0),
                 CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, (uintptr_t)&bytes));
    return bytes;
}

static void an_emptied_pool_reserves_nothing_beside_the_adapters_arrays(void) {
    void *array = NULL;
    OK(sluice_alloc_under(&array, KIB, 0, NULL, SLUICE_STREAM_OWNED(SLUICE_CLIENT_CUPY), "cupy",
                          0));
    for (int round = 0; round < 2; round++) {
        drop(take(KIB, NULL), NULL);
        BELOW(KIB, reserved());
        empty_cache();
        EQUAL(reserved(), 0);
    }
}

static void a_free_on_another_stream_orders_the_owner(void) {
    CUstream owner = new_stream();
    late_read pending = read_late(take(BIG, owner), owner);
    drop(pending.block, pending.reader);
    overwrite_on(owner);
    expect_right_read(&pending);
}

static void so_does_one_that_a_capture_puts_off(void) {
    CUstream owner = new_stream();
    late_read pending = read_late(take(BIG, owner), owner);
    drop(take(KIB, pending.reader), pending.reader); /* which attaches it */
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
    drop(pending.block, pending.reader);
    OK(cu.cuGraphDestroy(end_capture(origin)));
    overwrite_on(owner);
    expect_right_read(&pending);
}

static void a_block_may_outlive_its_stream(void) {
    CUstream owner = new_stream();
    late_read pending = read_late(take(BIG, owner), owner);
    CUstream third = new_stream();
    OK(cu.cuStreamDestroy_v2(owner));
    drop(pending.block, owner);
    overwrite_on(third);
    expect_right_read(&pending);
}

static const Test tests[] = {
    AS_BOTH(the_owner_has_its_block_back_at_once),
    AS_BOTH(a_third_stream_waits_for_the_reader),
    AS_BOTH(empty_cache_waits_and_gives_all_back),
    {TEST(an_emptied_pool_reserves_nothing_beside_the_adapters_arrays), .prepare = as_cupy},
    {TEST(so_does_another_framework_on_the_same_stream)},
    {TEST(other_frameworks_wait_only_for_the_freeing_stream)},
    AS_PYTORCH(a_free_on_another_stream_orders_the_owner),
    AS_PYTORCH(so_does_one_that_a_capture_puts_off),
    AS_PYTORCH(a_block_may_outlive_its_stream)};
TEST_MAIN(tests)
