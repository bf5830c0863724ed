/* Any stream is safe: destroyed, recycled, per-thread, or the default of a device that is not
 * current. The simulator aborts if it is handed a dead stream. */
#include "support/harness.h"

TEST(throwaway_streams_pass_memory_on, .card = 64 * MIB, .backends = VMM | PLAIN, .gpu = VMM) {
    for (int round = 0; round < 1000; round++) {
        stream s = stream_create();
        block_free(block_alloc(48 * MIB, s));
        stream_destroy(s);
    }
}

/* Returns the stream that took the dead one's handle. */
static stream free_on_a_dying_stream(block *freed, size_t size) {
    stream dying = stream_create();
    *freed = block_alloc(size, dying);
    hold(dying);
    block_free(*freed);
    stream_destroy(dying);
    stream heir = stream_create();
    CHECK(heir.handle == dying.handle || !running()->simulated, "the handle was not recycled");
    return heir;
}

static void recycle_handles(void) {
    const size_t sizes[] = {4 * KIB, 8 * MIB, 64 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        block freed;
        stream heir = free_on_a_dying_stream(&freed, sizes[i]);
        block next = block_alloc(sizes[i], heir);
        if (blocks_overlap(next, freed))
            CHECK(stream_is_held_up(heir), "it took %zu bytes from the dead stream", sizes[i]);
        block_free(next);
        stream_destroy(heir);
        go_all();
        trim(SLUICE_WAIT);
    }
}

TEST(a_recycled_handle_is_another_stream, .card = 64 * MIB, .backends = VMM | PLAIN, .gpu = VMM) {
    recycle_handles();
}

TEST(a_recycled_handle_is_safe_without_stream_ids, .card = 64 * MIB, .simulator = "version=11.0",
     .backends = VMM | PLAIN) {
    recycle_handles();
}

TEST(attaching_a_recycled_handle_does_not_adopt_its_past, .card = 64 * MIB,
     .simulator = "version=11.0", .backends = VMM | PLAIN, .streams = UNATTACHED) {
    block freed;
    stream heir = free_on_a_dying_stream(&freed, 4 * KIB);
    stream_attach(&heir);
    if (blocks_overlap(block_alloc(4 * KIB, heir), freed))
        CHECK(stream_is_held_up(heir), "it took the dead stream's block");
}

TEST(a_dead_streams_blocks_return_when_its_work_ends, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block p = block_alloc(32 * MIB, s);
    ticket work = hold(s);
    block_free(p);
    stream_destroy(s);
    CHECK_EQ(trim(0), 0);
    go(work);
    CHECK_EQ(trim(0), 32 * MIB);
}

TEST(a_block_outlives_the_stream_that_allocated_it, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream dying = stream_create();
    stream lasting = stream_create();
    block blocks[] = {block_alloc(KIB, dying), block_alloc(8 * MIB, dying)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_hand_over(&blocks[i], lasting);
    stream_destroy(dying);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    block_alloc(64 * MIB, lasting);
}

static const stream per_thread = {.handle = CU_STREAM_PER_THREAD};

static void free_under_held_work(void *item) {
    block *b = item;
    *b = block_alloc(b->size, per_thread);
    hold(per_thread);
    block_free(*b);
}

static void allocate_beside(void *item) {
    const block *pending = item;
    block next = block_alloc(pending->size, per_thread);
    if (blocks_overlap(next, *pending))
        CHECK(stream_is_held_up(per_thread), "it took the other thread's block");
    block_free(next);
}

static void share_the_per_thread_handle(void) {
    const size_t sizes[] = {4 * KIB, 8 * MIB, 64 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        block pending = {.size = sizes[i]};
        run_thread(free_under_held_work, &pending);
        CHECK_EQ(trim(0), 0);
        run_thread(allocate_beside, &pending);
        go_all();
        trim(0);
        CHECK_EQ(stats_now().held, 0);
    }
}

TEST(each_threads_default_stream_is_its_own, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = UNATTACHED) {
    share_the_per_thread_handle();
}

TEST(each_threads_default_stream_is_its_own_without_stream_ids, .card = 64 * MIB,
     .simulator = "version=11.0", .backends = VMM | PLAIN, .streams = UNATTACHED) {
    share_the_per_thread_handle();
}

TEST(both_names_of_the_legacy_stream_are_one_stream, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream null = stream_default(0);
    stream legacy = {.handle = CU_STREAM_LEGACY, .attached = null.attached};
    hold(null);
    block_free(block_alloc(8 * MIB, null));
    uint64_t held = stats_now().held;
    block_free(block_alloc(8 * MIB, legacy));
    block_alloc(8 * MIB, null);
    CHECK_EQ(stats_now().held, held);
}

static bool has_a_context(int ordinal) {
    CUdevice device = 0;
    unsigned flags = 0;
    int active = 0;
    CUDA(cuDeviceGet, (&device, ordinal));
    CUDA(cuDevicePrimaryCtxGetState, (device, &flags, &active));
    return active;
}

static void use_the_default_stream_of(int device) {
    stream s = stream_default(device);
    block p = block_alloc(32 * MIB, s);
    ticket work = hold(s);
    block_free(p);
    CHECK_EQ(trim_on(device, 0, 0), 0);
    go(work);
    CHECK_EQ(trim_on(device, 0, SLUICE_WAIT), 32 * MIB);
}

TEST(the_default_stream_needs_no_current_context, .card = 64 * MIB, .backends = VMM | PLAIN,
     .gpu = VMM) {
    card_leave(NULL);
    use_the_default_stream_of(0);
}

TEST(the_default_stream_is_the_blocks_not_the_current_devices, .card = 64 * MIB,
     .simulator = "devices=3", .device = 1, .backends = VMM | PLAIN) {
    use_the_default_stream_of(0);
    CHECK_EQ(sim()->sluice_sim_peak_held(1), 0);
    CHECK(!has_a_context(2), "a context appeared on an unused device");
}

TEST(no_context_appears_on_another_device, .card = 64 * MIB, .simulator = "devices=3", .device = 1,
     .backends = VMM | PLAIN) {
    card_leave(NULL);
    use_the_default_stream_of(1);
    CHECK_EQ(stats_of(0).held, 0);
    CHECK_EQ(stats_of(2).held, 0);
    CHECK(!has_a_context(0) && !has_a_context(2), "a context appeared on an unused device");
}

TEST(each_device_has_its_own_pool_and_limit, .card = 64 * MIB, .limit = 48 * MIB,
     .simulator = "devices=2", .backends = VMM | PLAIN) {
    stream first = stream_default(0);
    stream second = stream_default(1);
    block on_first = block_alloc(48 * MIB, first);
    block_alloc(48 * MIB, second);
    block_free(on_first);
    block_does_not_fit(2 * MIB, second, "limit");
    CHECK_EQ(trim_on(1, 0, SLUICE_WAIT), 0);
    CHECK_EQ(trim_on(0, 0, SLUICE_WAIT), 48 * MIB);
}
