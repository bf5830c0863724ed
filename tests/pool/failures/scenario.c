#include "scenario.h"

#include "support/harness.h"

/* A call that reports the injected failure must succeed when it is made again. */
#define PERSIST(call) CHECK_OK(must_repeat(STEP(MAY_WAIT, call)) ? (call) : last_status)

static sluice_status last_status;

static bool must_repeat(sluice_status status) {
    last_status = status;
    check_counters(0);
    return is_injected_failure(status);
}

static void grow_move_and_trim(void) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block tiny = block_alloc(KIB, s1);
    block first = block_alloc(6 * MIB, s1);
    block pin = block_alloc(3 * MIB, s2);
    block second = block_alloc(7 * MIB, s2);
    ticket work = hold(s2);
    block_use(first, s2);
    block_free(first);
    block_free(second);
    trim(0);

    block moved = block_alloc(running()->backend == VMM ? 24 * MIB : 8 * MIB, s1);
    go(work);
    block_free(tiny);
    block_hand_over(&pin, s1);
    stream_destroy(s2);
    trim(0);
    block_free(moved);
    block_free(pin);
    block_free(block_alloc(32 * MIB, s1));
    trim(SLUICE_WAIT);
}

static void ignore_block(const sluice_block_info *live, void *unused) {
    (void)live, (void)unused;
}

static void pause_and_resume(const block *kept) {
    stream s = kept->home;
    block dropped = block_alloc(KIB, s);
    hold(s);
    PERSIST(sluice_pause("weights", 0));
    CHECK_EQ(stats_now().paused, kept->size + dropped.size);
    block_free_by_rule(dropped, NEVER_WAITS);
    PERSIST(sluice_resume("weights"));
    CHECK_EQ(stats_now().paused, 0);
}

static void use_a_tag(void) {
    stream s = stream_create();
    PERSIST(sluice_set_tag_limit(0, "weights", 16 * MIB));
    PERSIST(sluice_set_tag("weights"));
    block kept = block_alloc(100 * KIB, s);
    block_free(block_alloc(3 * MIB, s));
    if (running()->backend == VMM)
        pause_and_resume(&kept);
    sluice_stats stats = {.size = sizeof stats};
    PERSIST(sluice_get_tag_stats(0, "weights", &stats));
    CHECK_EQ(stats.in_use, kept.size);
    PERSIST(sluice_set_tag(NULL));
    PERSIST(sluice_end_tag("weights", ignore_block, NULL));
    block_free(kept);
    stream_destroy(s);
}

static void share(void) {
    stream s = stream_create();
    sluice_sharing last = running()->backend == VMM ? SLUICE_STABLE : SLUICE_SHAREABLE;
    for (sluice_sharing kind = SLUICE_SHAREABLE; kind <= last; kind++) {
        block shared;
        CHECK_OK(block_try_alloc_from(&shared, 3 * MIB, (block_origin){.sharing = kind}, s));
        block_free(shared);
    }
    stream_destroy(s);
}

static void free_in_capture(block b) {
    block_read(b, b.home);
    block_free_by_rule(b, NEVER_WAITS);
}

/* Attached streams announce the capture, with a graph pool. */
static void capture(void) {
    stream origin = stream_create();
    stream branch = stream_create();
    block input = block_alloc(2 * MIB, origin);
    sluice_graph_pool pool = 0;
    if (origin.attached) {
        PERSIST(sluice_graph_pool_create(&pool, 0));
        PERSIST(sluice_begin_capture(0, origin.handle, pool));
    }
    CUDA(cuStreamBeginCapture_v2, (origin.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    block output = block_alloc(3 * MIB, origin);
    stream_follow(branch, origin);
    free_in_capture(block_alloc(KIB, branch));
    free_in_capture(input);
    stream_follow(origin, branch);
    CUgraph graph = NULL;
    CUDA(cuStreamEndCapture, (origin.handle, &graph));
    PERSIST(sluice_end_capture(0, origin.handle));

    CUgraphExec executable = NULL;
    CUDA(cuGraphInstantiateWithFlags, (&executable, graph, 0));
    ticket work = hold(origin);
    CUDA(cuGraphLaunch, (executable, origin.handle));
    CUDA(cuGraphExecDestroy, (executable));
    CUDA(cuGraphDestroy, (graph));
    if (pool)
        PERSIST(sluice_graph_pool_release(pool));
    block_free(output);
    trim(0);
    go(work);
    stream_destroy(origin);
    stream_destroy(branch);
}

void play_the_scenario(void) {
    grow_move_and_trim();
    use_a_tag();
    share();
    capture();
    trim(SLUICE_WAIT);
}
