/* The `check` setting. */
#include "memory.h"

#include <inttypes.h>
#include <stdio.h>

#define CHECKING .card = 64 * MIB, .settings = "check=true"
#define ON_BOTH CHECKING, .backends = VMM | PLAIN
#define ON_VMM CHECKING, .backends = VMM

enum { NEW_BYTE = 0xCD, FREED_BYTE = 0xDD };

static void expect_corruption(char *ptr, int64_t offset, const char *tag, stream s) {
    char words[256];
    sluice_block_info info = info_of(ptr);
    snprintf(words, sizeof words,
             "guard %s the block at %p (%" PRIu64 " bytes, %s, device %d) was overwritten at "
             "offset %" PRId64 ";",
             offset < 0 ? "before" : "after", (void *)ptr, info.requested, tag, info.device,
             offset);
    keep_log();
    queue_bytes(ptr + offset, 1, 0, s);
    CHECK_FAILS(STEP(MAY_WAIT, sluice_free(ptr, s.handle)), SLUICE_CORRUPTION, words);
    CHECK_EQ(logged(SLUICE_LOG_ERROR, words), 1);
    CHECK_FAILS(sluice_free(ptr, s.handle), SLUICE_INVALID_POINTER, "free");
}

static void overstep_every_way(void) {
    static const int64_t sizes[] = {1, 511, 512, 1001, 3 * MIB + 1};
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = (size_t)sizes[i];
        char *ptr = alloc(size, s);
        CHECK_EQ(info_of(ptr).usable, size);
        CHECK(info_of(ptr).ptr == ptr, "the description is of another block");
        expect_bytes(ptr, size, NEW_BYTE, s);
        queue_bytes(ptr, size, 0, s);
        release(ptr, s);
        expect_bytes(ptr, size, FREED_BYTE, s); /* its pages are still mapped */
        const int64_t offsets[] = {-512, -1, sizes[i], sizes[i] + 511};
        for (size_t j = 0; j < COUNT_OF(offsets); j++)
            expect_corruption(alloc(size, s), offsets[j], "no tag", s);
    }
}

TEST(a_byte_outside_a_block_is_found_and_one_inside_is_not, ON_BOTH) {
    overstep_every_way();
}

TEST(guards_and_patterns_work_on_a_real_gpu_too, ON_VMM, .gpu = VMM, .streams = UNATTACHED) {
    overstep_every_way();
}

TEST(corruption_names_the_tag_and_the_device, ON_BOTH, .simulator = "devices=2", .device = 1) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("weights"));
    char *ptr = alloc(100, s);
    CHECK_OK(sluice_set_tag(NULL));
    hold(s);
    expect_corruption(ptr, 100, "tag 'weights'", s);
}

TEST(checked_blocks_keep_their_alignment, ON_VMM) {
    stream s = stream_create();
    for (size_t alignment = 1; alignment <= 128 * MIB; alignment *= 8) {
        void *ptr = NULL;
        CHECK_OK(sluice_alloc_aligned(&ptr, 100, alignment, 0, s.handle));
        CHECK_EQ((uintptr_t)ptr % max_u64(alignment, 512), 0);
        CHECK_EQ(logged(SLUICE_LOG_WARN, "no guard in front"), alignment == 16 * MIB);
        expect_corruption(ptr, alignment <= 2 * MIB ? -1 : 100, "no tag", s);
    }
}

TEST(only_the_start_of_a_checked_block_is_a_block, ON_BOTH, .streams = UNATTACHED) {
    stream s = stream_create();
    char *ptr = alloc(KIB, s);
    for (ptrdiff_t offset = -512; offset <= 1024; offset += 512) {
        if (offset)
            CHECK_FAILS(sluice_free(ptr + offset, NULL), SLUICE_INVALID_POINTER, "1024 bytes");
    }
    CHECK_FAILS(sluice_free((void *)UINTPTR_MAX, NULL), SLUICE_INVALID_POINTER, "outside");
    CHECK_FAILS(sluice_alloc(&(void *){NULL}, SIZE_MAX, 0, NULL), SLUICE_OUT_OF_MEMORY, "card");
    release(ptr, s);
}

TEST(a_free_waits_for_recorded_streams_before_it_looks_or_fills, ON_BOTH) {
    stream s = stream_create();
    stream other = stream_create();
    char *ptr = alloc(KIB, s);
    hold(other);
    card_check_words(0, ptr, KIB / 4, 0xCDCDCDCD, other.handle);
    queue_bytes(ptr + KIB, 1, 0, other);
    CHECK_OK(sluice_record_stream(ptr, other.handle));
    CHECK_FAILS(sluice_free(ptr, s.handle), SLUICE_CORRUPTION, "offset 1024");
}

TEST(checking_works_on_the_stream_of_a_gpu_without_access, ON_BOTH,
     .simulator = "devices=2,peers=none") {
    stream s = stream_create();
    stream stranger = stream_create_on(1, false);
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, KIB, 0, stranger.handle));
    expect_bytes(ptr, KIB, NEW_BYTE, s);
    release(ptr, stranger);
    expect_bytes(ptr, KIB, FREED_BYTE, s);
}

TEST(an_export_and_an_ended_tag_tell_of_the_callers_block, ON_VMM) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("left"));
    char *ptr = alloc(2 * MIB, s);
    exported pages = export_block(ptr);
    CHECK_EQ(pages.layout.size, 2 * MIB);
    char *view = import_block(&pages, 0);
    close_descriptors(&pages);
    write_bytes(view, 2 * MIB, 4, s);
    expect_bytes(ptr, 2 * MIB, 4, s);
    CHECK_OK(sluice_close_import(view));

    char words[64];
    snprintf(words, sizeof words, "%s at %p", size_text(2 * MIB).text, (void *)ptr);
    keep_log();
    CHECK_OK(sluice_end_tag("left", NULL, NULL));
    CHECK_EQ(logged(SLUICE_LOG_WARN, words), 1);
    release(ptr, s);
}

TEST(guards_are_whole_after_any_pause, ON_VMM) {
    stream s = stream_create();
    for (unsigned flags = 0; flags <= SLUICE_DISCARD; flags++) {
        char *untouched = alloc(KIB, s);
        write_bytes(untouched - 1, 1, 0, s);
        CHECK_OK(sluice_set_tag("model"));
        char *blocks[] = {alloc(100, s), alloc(3 * MIB, s), alloc(100, s), alloc(3 * MIB, s)};
        CHECK_OK(sluice_set_tag(NULL));
        CHECK_OK(sluice_pause("model", flags));
        release(blocks[0], s);
        CHECK_OK(sluice_resume("model"));
        release(blocks[1], s);
        expect_corruption(blocks[2], 100, "tag 'model'", s);
        expect_corruption(blocks[3], -1, "tag 'model'", s);
        CHECK_FAILS(sluice_free(untouched, s.handle), SLUICE_CORRUPTION, "offset -1");
    }
}

TEST(a_pause_that_keeps_the_contents_keeps_the_damage, ON_VMM, .streams = UNATTACHED) {
    stream s = stream_create();
    char *ptr = alloc(100, s);
    write_bytes(ptr + 100, 1, 0, s);
    CHECK_OK(sluice_pause(NULL, 0));
    CHECK_OK(sluice_resume(NULL));
    CHECK_FAILS(sluice_free(ptr, s.handle), SLUICE_CORRUPTION, "offset 100");
}

TEST(shared_blocks_get_patterns_but_no_guards, ON_BOTH, .streams = UNATTACHED) {
    stream s = stream_create();
    keep_log();
    for (sluice_sharing kind = SLUICE_SHAREABLE; kind <= SLUICE_STABLE; kind++) {
        char *ptr = alloc_shared(MIB, kind, s);
        CHECK_EQ(sim()->sluice_sim_mapping_at((uintptr_t)ptr, &(uint64_t){0}), 2 * MIB);
        CHECK_EQ((uintptr_t)ptr % (2 * MIB), 0);
        expect_bytes(ptr, MIB, NEW_BYTE, s);
        write_bytes(ptr, info_of(ptr).usable, 0, s);
        release(ptr, s);
    }
    CHECK_EQ(logged(SLUICE_LOG_WARN, "stable blocks get no guards"), 1);
}

TEST(checking_leaves_a_capture_whole, ON_BOTH) {
    stream s = stream_create();
    stream beside = stream_create();
    char *older = alloc(KIB, s);
    keep_log();
    sluice_graph_pool graph_pool = 0;
    CHECK_OK(sluice_graph_pool_create(&graph_pool, 0));
    void *pooled = NULL;
    CHECK_OK(sluice_graph_pool_alloc(&pooled, KIB, graph_pool, s.handle));
    CHECK_OK(sluice_begin_capture(0, s.handle, graph_pool));
    CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    char *result = alloc(KIB, s);
    queue_bytes(result, KIB, 5, s);
    release(alloc(KIB, s), s);
    release(older, s);
    char *outside = alloc(KIB, beside);
    queue_bytes(outside + KIB, 1, 0, beside);
    CHECK_FAILS(sluice_free(outside, beside.handle), SLUICE_CORRUPTION, "offset 1024");
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUDA(cuStreamEndCapture, (s.handle, &graph));
    CHECK_OK(sluice_end_capture(0, s.handle));
    CUDA(cuGraphInstantiateWithFlags, (&executable, graph, 0));
    CUDA(cuGraphLaunch, (executable, s.handle));
    expect_bytes(result, KIB, 5, s);
    CHECK_EQ(logged(SLUICE_LOG_WARN, "graph pool get no guards"), 1);
    CHECK_EQ(logged(SLUICE_LOG_WARN, "freed in a capture"), 1);
    release(result, s);
    release(pooled, s);
    CUDA(cuGraphExecDestroy, (executable));
    CUDA(cuGraphDestroy, (graph));
    CHECK_OK(sluice_graph_pool_release(graph_pool));
}

TEST(checking_survives_the_failure_of_any_driver_call, ON_BOTH) {
    stream s = stream_create();
    uint64_t nth = 0;
    do {
        inject_failure(++nth, CUDA_ERROR_UNKNOWN);
        void *ptr = NULL;
        sluice_status status = STEP(MAY_WAIT, sluice_alloc(&ptr, KIB, 0, s.handle));
        if (!is_injected_failure(status)) {
            CHECK_OK(status);
            write_bytes(ptr, KIB, 1, s);
            status = STEP(MAY_WAIT, sluice_free(ptr, s.handle));
        }
        if (ptr && is_injected_failure(status)) {
            expect_bytes(ptr, KIB, 1, s);
            status = sluice_free(ptr, s.handle);
        }
        if (ptr)
            CHECK_OK(status);
        CHECK_EQ(stats_now().in_use, 0);
    } while (withdraw_failure());
    CHECK_LE(30, nth);
}

static void use_blocks_rightly(void *seed) {
    stream s = stream_create();
    for (int round = 0; round < 300; round++) {
        size_t size = 1 + random_below(seed, round % 8 ? 4 * KIB : 3 * MIB);
        char *ptr = alloc(size, s);
        queue_bytes(ptr, size, 0, s);
        release(ptr, s);
    }
}

TEST(threads_that_keep_within_their_blocks_see_no_corruption, ON_BOTH) {
    uint64_t seeds[] = {1, 2, 3, 4};
    run_threads(use_blocks_rightly, seeds, sizeof *seeds, COUNT_OF(seeds));
}
