/* Under the launcher, it is the right pages that stay on the card. */
#include "base/gate.h"
#include "spilling.h"

#define SPILLING(function) TEST(function), .setup = "memory=4GiB"

enum { MOST_STEPS = 2000 };

/* Its header has sizes of its own, which clash with the harness's. */
void sluice_private_warm(const memory_use *use);

/* On the card: every word is counted, and across the link that takes far longer than reading. */
static CUdeviceptr wrong;

static void read_start(pattern block, size_t bytes, CUstream stream) {
    if (!wrong)
        OK(cu.cuMemAlloc_v2(&wrong, sizeof(uint64_t)));
    OK(count_wrong(block.start, bytes / sizeof(uint32_t), 0, wrong, stream));
}

static void name_block(pattern block) {
    sluice_private_warm(&(memory_use){.count = 1, .words = (uint64_t[]){block.start}});
}

static void name_block_often(pattern block, int uses) {
    for (int use = 0; use < uses; use++)
        name_block(block);
}

static void end_step(CUstream stream) {
    OK(cu.cuStreamSynchronize(stream));
    sleep_ms(10);
}

/* As with an embedding table. Counting its uses would keep it on the card. It is so large that
 * a real card takes far longer to read it than to launch a kernel. */
static void a_block_of_which_little_is_read_is_cold(void) {
    set_limit_mib(976);
    CUstream stream = new_stream();
    pattern table = new_pattern("table", 960 * MIB, 1, stream);
    pattern weights = new_pattern("weights", 32 * MIB, 100, stream);
    EQUAL(spilled_under("weights"), 16 * MIB);
    for (int step = 0; step < MOST_STEPS && spilled_under("weights"); step++) {
        read_start(table, 1024, stream);
        read_start(table, 1024, stream);
        read_start(weights, weights.size, stream);
        end_step(stream);
    }
    EQUAL(spilled_under("table"), 16 * MIB);
    expect_pattern(table, stream);
    expect_pattern(weights, stream);
}

/* A step lasts longer than the shortest sample, and a part of one would show either block unused.
 */
static void two_uses_a_step_outweigh_one_and_then_nothing_moves(void) {
    set_limit_mib(8);
    CUstream stream = new_stream();
    pattern once = new_pattern("once", 6 * MIB, 1, stream);
    pattern twice = new_pattern("twice", 4 * MIB, 100, stream);
    uint64_t moved = 0;
    for (int step = 0, still = 0; still < 8; step++) {
        BELOW(step, 40);
        read_start(twice, twice.size, stream);
        read_start(twice, twice.size, stream);
        sleep_ms(200);
        read_start(once, once.size, stream);
        sleep_ms(200);
        still += still || !spilled_under("twice");
        moved = still == 1 ? stats_of(0).pages_moved : moved;
    }
    EQUAL(stats_of(0).pages_moved, moved);
    EQUAL(spilled_under("once"), 2 * MIB);
}

/* As with Adam's two moments, when each operation of its step is a kernel of its own. Its steps
 * are so long that a sample counts only one of them. */
static void three_uses_a_step_outweigh_two(void) {
    enum { STEPS = 20 };
    set_limit_mib(8);
    CUstream stream = new_stream();
    pattern hot = new_pattern("hot", 2 * MIB, 1, stream);
    pattern twice = new_pattern("twice", 4 * MIB, 1, stream);
    pattern thrice = new_pattern("thrice", 4 * MIB, 100, stream);
    EQUAL(spilled_under("thrice"), 2 * MIB);
    for (int step = 0; step < STEPS && spilled_under("thrice"); step++) {
        sleep_ms(400);
        name_block_often(twice, 2);
        name_block_often(hot, 280);
        name_block_often(thrice, 3);
        name_block_often(hot, 20);
    }
    EQUAL(spilled_under("twice"), 2 * MIB);
    expect_pattern(twice, stream);
    expect_pattern(thrice, stream);
}

/* Whichever is on the host looks the hotter, as when each sample counts another part of a step. */
static void pages_that_are_nearly_as_hot_stop_trading_places(void) {
    enum { STEPS = 400, MOST_TRADES = 4 };
    set_limit_mib(4);
    CUstream stream = new_stream();
    pattern hot = new_pattern("hot", 2 * MIB, 1, stream);
    pattern pair[] = {new_pattern("first", 2 * MIB, 2, stream),
                      new_pattern("second", 2 * MIB, 3, stream)};
    for (int step = 0; step < STEPS; step++) {
        size_t on_host = spilled_under("second") > 0;
        name_block_often(pair[on_host], 3);
        name_block_often(pair[!on_host], 2);
        name_block_often(hot, 100);
        sleep_ms(30);
    }
    BELOW(0, stats_of(0).pages_moved);
    BELOW(stats_of(0).pages_moved, 2 * MOST_TRADES + 1);
}

/* No kernel of the tests takes a list, so this tells of the launches itself. */
static void a_list_that_takes_several_launches_is_one_use(void) {
    enum { BLOCKS = 8, LAUNCHES = 4 };
    set_limit_mib(2 * BLOCKS);
    CUstream stream = new_stream();
    uint64_t list[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        list[i] = new_pattern("state", 2 * MIB, 1, stream).start;
    pattern twice = new_pattern("twice", 4 * MIB, 100, stream);
    for (int step = 0; step < MOST_STEPS && spilled_under("twice"); step++) {
        read_start(twice, twice.size, stream);
        read_start(twice, twice.size, stream);
        for (int launch = 0; launch < LAUNCHES; launch++)
            sluice_private_warm(&(memory_use){.kernel = 1, .count = BLOCKS, .words = list});
        end_step(stream);
    }
    EQUAL(spilled_under("state"), 4 * MIB);
    expect_pattern(twice, stream);
}

/* As with a convolution's weights. Counting its uses would send it to the host. */
static void a_small_operand_of_a_tiled_kernel_is_hot(void) {
    set_limit_mib(20);
    CUstream stream = new_stream();
    pattern image = new_pattern("image", 16 * MIB, 1, stream);
    pattern often = new_pattern("often", 4 * MIB, 100, stream);
    pattern filter = new_pattern("filter", 2 * MIB, 200, stream);
    EQUAL(spilled_under("filter"), 2 * MIB);
    memory_use convolution = {1, .shared_bytes = 1 << 16, .count = 2,
                              .words = (uint64_t[]){image.start, filter.start}};
    for (int step = 0; step < MOST_STEPS && spilled_under("filter"); step++) {
        sluice_private_warm(&convolution);
        for (int use = 0; use < 10; use++)
            read_start(image, image.size, stream);
        for (int use = 0; use < 5; use++)
            read_start(often, often.size, stream);
        end_step(stream);
    }
    EQUAL(spilled_under("often"), 2 * MIB);
    expect_pattern(filter, stream);
}

/* Heat that only faded would keep `once` on the card for several samples. */
static void what_only_the_first_step_does_does_not_count(void) {
    enum { USES_A_STEP = 200, STEPS_TO_SETTLE = 8 };
    set_limit_mib(10);
    CUstream stream = new_stream();
    pattern hot = new_pattern("hot", 2 * MIB, 1, stream);
    pattern once = new_pattern("once", 6 * MIB, 1, stream);
    pattern twice = new_pattern("twice", 4 * MIB, 100, stream);
    EQUAL(spilled_under("twice"), 2 * MIB);
    for (int step = 0; step < STEPS_TO_SETTLE && spilled_under("twice"); step++) {
        sleep_ms(400);
        int uses_of_once = step == 0 ? USES_A_STEP / 2 : 1;
        name_block_often(once, uses_of_once);
        name_block_often(hot, USES_A_STEP - uses_of_once);
        read_start(twice, twice.size, stream);
        read_start(twice, twice.size, stream);
    }
    EQUAL(spilled_under("once"), 2 * MIB);
    expect_pattern(once, stream);
    expect_pattern(twice, stream);
}

/* As with a checkpoint, which reads what training seldom does. */
static void a_burst_of_uses_that_is_over_fetches_nothing(void) {
    enum { STEPS = 60, STEP_OF_BURST = 24, USES_OF_BURST = 8 };
    set_limit_mib(4);
    CUstream stream = new_stream();
    pattern hot = new_pattern("hot", 4 * MIB, 1, stream);
    pattern seldom = new_pattern("seldom", 2 * MIB, 100, stream);
    for (int step = 0; step < STEPS; step++) {
        name_block(hot);
        if (step == STEP_OF_BURST)
            name_block_often(seldom, USES_OF_BURST);
        sleep_ms(20);
    }
    EQUAL(stats_of(0).pages_moved, 0);
}

static void what_a_graph_uses_is_hot(void) {
    set_limit_mib(16);
    CUstream stream = new_stream();
    pattern cold = new_pattern("cold", 16 * MIB, 1, stream);
    pattern read = new_pattern("read", 4 * MIB, 100, stream);
    pattern filled = new_pattern("filled", 2 * MIB, 200, stream);
    read_start(read, read.size, stream);
    CUstream captured = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    read_start(read, read.size, captured);
    write_pattern(filled, captured);
    CUgraph graph = end_capture(captured);
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuGraphDestroy(graph));
    for (int step = 0; step < MOST_STEPS && spilled_under("cold") < 6 * MIB; step++) {
        OK(cu.cuGraphLaunch(executable, stream));
        end_step(stream);
    }
    EQUAL(spilled_under("read") + spilled_under("filled"), 0);
    OK(cu.cuGraphExecDestroy(executable));
    expect_pattern(cold, stream);
    expect_pattern(read, stream);
}

static CUgraphExec graph_that_reads(pattern block) {
    CUstream captured = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    read_start(block, block.size, captured);
    CUgraph graph = end_capture(captured);
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuGraphDestroy(graph));
    return executable;
}

/* The driver gives the second executable the first one's handle. */
static void a_destroyed_graph_warms_nothing(void) {
    set_limit_mib(4);
    CUstream stream = new_stream();
    pattern first = new_pattern("first", 4 * MIB, 1, stream);
    pattern second = new_pattern("second", 4 * MIB, 100, stream);
    read_start(first, first.size, stream);
    OK(cu.cuGraphExecDestroy(graph_that_reads(first)));
    CUgraphExec executable = graph_that_reads(second);
    for (int step = 0; step < MOST_STEPS && spilled_under("second"); step++) {
        OK(cu.cuGraphLaunch(executable, stream));
        end_step(stream);
    }
    EQUAL(spilled_under("second"), 0);
    expect_pattern(first, stream);
    expect_pattern(second, stream);
}

/* The launches beside the capture are timed, and their times are taken in while it is open. */
static void a_capture_outlives_a_sample(void) {
    set_limit_mib(32);
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 32 * MIB, 1, stream);
    read_start(block, block.size, stream);
    CUstream captured = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    new_pattern(NULL, 2 * MIB, 100, stream);
    for (int step = 0; step < 100; step++) {
        read_start(block, block.size, captured);
        read_start(block, block.size, stream);
        sleep_ms(10);
    }
    OK(cu.cuGraphLaunch(instantiate(end_capture(captured)), stream));
    expect_pattern(block, stream);
}

/* Trading needs a host page to spare, and there is none. */
static void room_is_used_although_the_host_is_at_its_cap(void) {
    set_limit_mib(32);
    CUstream stream = new_stream();
    pattern cold = new_pattern("cold", 32 * MIB, 1, stream);
    pattern hot = new_pattern("hot", 256 * MIB, 100, stream);
    for (int step = 0; step < MOST_STEPS && stats_of(0).held < 64 * MIB; step++) {
        read_start(hot, 1024, stream);
        end_step(stream);
        if (step == 100)
            set_limit_mib(64);
    }
    EQUAL(stats_of(0).held, 64 * MIB);
    expect_pattern(cold, stream);
    expect_pattern(hot, stream);
}

static void train(pattern state, size_t batch, CUstream stream) {
    pattern activations = new_pattern(NULL, batch, 100, stream);
    expect_pattern(activations, stream);
    OK(cu.cuMemFreeAsync(activations.start, stream));
    read_start(state, state.size, stream);
    end_step(stream);
}

/* Here `idle` is never, so the card stays full of free pages. */
static void all_comes_back_once_the_job_fits_again(void) {
    set_limit_mib(64);
    CUstream stream = new_stream();
    pattern state = new_pattern("state", 32 * MIB, 1, stream);
    for (int step = 0; step < MOST_STEPS && !spilled_under("state"); step++)
        train(state, 48 * MIB, stream);
    BELOW(0, spilled_under("state"));
    for (int step = 0; step < MOST_STEPS && stats_of(0).spilled; step++)
        train(state, 24 * MIB, stream);
    EQUAL(stats_of(0).spilled, 0);
    EQUAL(stats_of(0).peak_in_use, 80 * MIB);
    expect_pattern(state, stream);
}

static void resetting_the_peaks_does_not_make_a_job_fit(void) {
    set_limit_mib(64);
    CUstream stream = new_stream();
    pattern state = new_pattern("state", 32 * MIB, 1, stream);
    for (int step = 0, since_spill = 0; since_spill < 200; step++) {
        BELOW(step, MOST_STEPS);
        train(state, 48 * MIB, stream);
        OK(sluice_reset_peaks(0));
        sleep_ms(10);
        since_spill += since_spill || spilled_under("state");
        CHECK(!since_spill || spilled_under("state"));
    }
}

static const Test tests[] = {
    {SPILLING(a_block_of_which_little_is_read_is_cold)},
    {SPILLING(two_uses_a_step_outweigh_one_and_then_nothing_moves)},
    {SPILLING(three_uses_a_step_outweigh_two)},
    {SPILLING(pages_that_are_nearly_as_hot_stop_trading_places)},
    {SPILLING(a_list_that_takes_several_launches_is_one_use)},
    {SPILLING(a_small_operand_of_a_tiled_kernel_is_hot)},
    {SPILLING(what_only_the_first_step_does_does_not_count)},
    {SPILLING(a_burst_of_uses_that_is_over_fetches_nothing)},
    {SPILLING(what_a_graph_uses_is_hot)},
    {SPILLING(a_destroyed_graph_warms_nothing)},
    {SPILLING(a_capture_outlives_a_sample)},
    {SPILLING(room_is_used_although_the_host_is_at_its_cap)},
    {SPILLING(all_comes_back_once_the_job_fits_again)},
    {SPILLING(resetting_the_peaks_does_not_make_a_job_fit)},
};

TEST_MAIN(tests)
