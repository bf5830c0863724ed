/* A stream-owned block is read on a stream that Sluice never hears of, and freed. */
#include "routes.h"

#include <pthread.h>

static const size_t small_and_large[] = {4 * KIB, 8 * MIB};

/* The first allocation of each test waits once, to load the watcher's modules. */
static uint64_t waits_for_memory(void) {
    return stats_now().host_waits - 1;
}

/* The watcher needs real time too, however fast the test's clock runs. */
static void let_a_tick_pass(int ticks_so_far) {
    CHECK_LE(ticks_so_far, 2000);
    let_time_pass(250);
}

ON_EVERY_ROUTE(only_its_own_client_and_stream_get_it_at_once, .card = GIB, .backends = BOTH) {
    stream s = stream_create();
    stream other = stream_create();
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        size_t size = small_and_large[i];
        block made = block_alloc_under(PYTORCH, size, s);
        ticket held;
        stream reader = read_late(made, &held);
        free_silently(made);
        CHECK(!blocks_overlap(made, block_alloc_under(PYTORCH, size, other)), "another stream");
        CHECK(!blocks_overlap(made, block_alloc_under(CUPY, size, s)), "another client");
        CHECK(!blocks_overlap(made, block_alloc(size, s)), "a stream-ordered request");
        CHECK_OK(sluice_set_tag("other"));
        block_alloc_under(PYTORCH, size, s); /* the checker judges its pages */
        CHECK_OK(sluice_set_tag(NULL));
        stream_follow(s, reader);
        CHECK(blocks_overlap(made, block_alloc_under(PYTORCH, size, s)), "its own stream");
        CHECK(stream_is_held_up(reader), "the host waited for it");
    }
    CHECK_EQ(waits_for_memory(), 0);
}

/* The client's own allocator would never give a small block's bytes to a large one. */
TEST(a_small_block_in_a_large_hole_is_not_its_streams_at_once, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    block_alloc_under(PYTORCH, CARD - MIB, s);
    block small = block_alloc_under(PYTORCH, 512 * KIB, s);
    ticket held;
    read_late(small, &held);
    free_silently(small);
    CHECK(blocks_overlap(small, block_alloc_under(PYTORCH, MIB, s)), "there is no other room");
    CHECK_EQ(waits_for_memory(), 1);
}

ON_EVERY_ROUTE(a_page_moves_for_its_stream_and_stays_mapped, .card = CARD, .backends = VMM,
               .settings = "idle=1s") {
    stream s = stream_create();
    block made = block_alloc_under(PYTORCH, 16 * MIB, s);
    block_alloc_under(PYTORCH, 2 * MIB, s);
    ticket held;
    stream reader = read_late(made, &held);
    free_silently(made);
    stream_follow(s, reader);
    block_alloc_under(PYTORCH, 32 * MIB, s);
    CHECK_EQ(stats_now().held, 34 * MIB);
    CHECK_EQ(waits_for_memory(), 0);
    trim(0);
    CHECK(sim()->sluice_sim_mapping_at(address_of(made), NULL), "the reader would fault");
    go(held);
    trim(SLUICE_WAIT);
    CHECK_EQ(sim()->sluice_sim_mapping_at(address_of(made), NULL), 0);
}

ON_EVERY_ROUTE(idle_pages_go_back_after_the_reader, .card = CARD, .backends = BOTH,
               .settings = "idle=1s") {
    stream s = stream_create();
    block made = block_alloc_under(CUPY, 16 * MIB, s);
    ticket held;
    read_late(made, &held);
    free_silently(made);
    CHECK_EQ(trim(0), 0);
    let_time_pass(3000);
    CHECK_EQ(stats_now().held, 16 * MIB);
    go(held);
    for (int ticks = 0; stats_now().held; ticks++)
        let_a_tick_pass(ticks);
}

ON_EVERY_ROUTE(a_waiting_trim_waits_for_the_device, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    block made = block_alloc_under(PYTORCH, 16 * MIB, s);
    ticket held;
    read_late(made, &held);
    free_silently(made);
    CHECK_EQ(trim(SLUICE_WAIT), 16 * MIB);

    stream unrelated = stream_create_on(0, false);
    hold(unrelated);
    trim(SLUICE_WAIT);
    CHECK(!stream_is_held_up(unrelated), "programs count on that wait, as on cudaFree's");
}

/* A wait on the GPU would hold back the requesting stream, and not the one that writes first. */
static void take_at_the_limit(void) {
    const stream owners[] = {stream_create(), stream_create()};
    stream first_user = stream_create_on(0, false);
    block_origin origin = {.contract = PYTORCH, .first_user = &first_user};
    for (size_t turn = 0; turn < 6; turn++) {
        block made;
        CHECK_OK(block_try_alloc_from(&made, 48 * MIB, origin, owners[turn % 2]));
        ticket held;
        read_late(made, &held);
        free_silently(made);
    }
    CHECK_LE(5, waits_for_memory());
}

ON_EVERY_ROUTE(at_the_limit_the_host_waits, .card = CARD, .backends = BOTH) {
    take_at_the_limit();
}

ON_EVERY_ROUTE(the_host_waits_under_deterministic, .card = CARD, .backends = BOTH,
               .settings = "deterministic=true") {
    take_at_the_limit();
}

TEST(a_finished_block_serves_other_streams, .card = GIB, .backends = BOTH) {
    sluice_private_allow_context_fences(true);
    for (int turn = 0; turn < 8; turn++)
        free_silently(block_alloc_under(PYTORCH, 32 * MIB, stream_create()));
    CHECK_EQ(stats_now().peak_held, 32 * MIB);
}

static void poll_once(void) {
    CHECK_OK(sluice_trim(0, SIZE_MAX, 0, NULL));
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* No request waits, and the program's launches go on meanwhile. */
TEST(context_fences_let_streams_share, .card = GIB, .backends = VMM, .gpu = VMM,
     .streams = ATTACHED) {
    sluice_private_allow_context_fences(true);
    stream s = stream_create();
    stream other = stream_create();
    block small = block_alloc_under(PYTORCH, KIB, other);
    for (int round = 0; round < 2; round++) {
        block made = block_alloc_under(PYTORCH, 32 * MIB, round ? other : s);
        ticket held;
        read_late(made, &held);
        free_silently(made);
        for (int polls = 0; polls < 100; polls++) {
            poll_once();
            block_read(small, other);
            stream_finish(other);
        }
        CHECK_EQ(stats_now().pending, 32 * MIB);
        go(held);
        for (int polls = 0; stats_now().pending; polls++) {
            CHECK_LE(polls, 10000);
            poll_once();
        }
    }
    CHECK_EQ(stats_now().peak_held, 34 * MIB);
    CHECK_EQ(waits_for_memory(), 0);
}

TEST(idle_pages_wait_while_a_known_stream_is_busy, .card = CARD, .backends = VMM,
     .settings = "idle=1s", .streams = ATTACHED) {
    stream s = stream_create();
    free_silently(block_alloc_under(PYTORCH, 16 * MIB, s));
    ticket held = hold(s);
    uint64_t unloads = sim()->sluice_sim_calls("cuModuleUnload");
    let_time_pass(3000);
    CHECK_EQ(sim()->sluice_sim_calls("cuModuleUnload"), unloads); /* the stock is small */
    go(held);
    for (int ticks = 0; stats_now().held; ticks++)
        let_a_tick_pass(ticks);
}

/* With no context fences, nothing unmaps them until somebody waits. */
TEST(old_addresses_do_not_pile_up, .card = 256 * MIB, .backends = VMM, .settings = "slack=0",
     .streams = ATTACHED) {
    stream s = stream_create();
    uint64_t state = 1;
    block live[6];
    for (size_t i = 0; i < 10000; i++) {
        if (i >= COUNT_OF(live))
            free_silently(live[i % COUNT_OF(live)]);
        live[i % COUNT_OF(live)] =
            block_alloc_under(PYTORCH, (1 + random_below(&state, 20)) * 2 * MIB, s);
    }
    CHECK_LE(4096, stats_now().pages_moved);
    CHECK_LE(sim()->sluice_sim_calls("cuMemMap") - sim()->sluice_sim_calls("cuMemUnmap"), 5000);
}

/* A loop whose peak is 100 pages. Returns how many move before it holds more than a growing job
 * may. */
static uint64_t moves_until_it_counts_as_a_loop(void) {
    stream s = stream_create();
    free_silently(block_alloc_under(PYTORCH, 200 * MIB, s));
    uint64_t state = 1;
    block live[4];
    for (size_t i = 0; stats_now().held <= 216 * MIB; i++) {
        CHECK_LE(i, 10000);
        if (i >= COUNT_OF(live))
            free_silently(live[i % COUNT_OF(live)]);
        live[i % COUNT_OF(live)] =
            block_alloc_under(PYTORCH, (15 + random_below(&state, 11)) * 2 * MIB, s);
    }
    return stats_now().pages_moved;
}

TEST(a_loop_is_known_sooner_if_old_addresses_stay_unusable, .card = 512 * MIB, .backends = VMM,
     .streams = ATTACHED) {
    CHECK_LE(moves_until_it_counts_as_a_loop(), 50);
}

TEST(but_not_if_a_fence_frees_them, .card = 512 * MIB, .backends = VMM, .streams = ATTACHED) {
    sluice_private_allow_context_fences(true);
    CHECK_LE(100, moves_until_it_counts_as_a_loop());
}

ON_EVERY_ROUTE(its_stream_may_be_gone, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    hold(s);
    block made = block_alloc_under(CUPY, 48 * MIB, s);
    stream other = stream_create();
    stream_destroy(s);
    free_silently(made);
    block_alloc_under(CUPY, 48 * MIB, other);
}

ON_EVERY_ROUTE(a_free_on_another_stream_waits_for_that_too, .card = GIB, .backends = BOTH) {
    stream s = stream_create();
    block made = block_alloc_under(PYTORCH, 8 * MIB, s);
    block_hand_over(&made, stream_create());
    hold(made.home);
    block_read(made, made.home);
    block_free_by_rule(made, NEVER_WAITS);
    CHECK(!blocks_overlap(made, block_alloc_under(PYTORCH, 8 * MIB, s)), "it is still read");
}

TEST(a_block_outlives_its_timelines_tenant, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    stream streams[300];
    streams[0] = stream_create();
    hold(streams[0]);
    block old = block_alloc_under(CUPY, KIB, streams[0]);
    for (size_t i = 1; i < COUNT_OF(streams); i++)
        block_alloc_under(CUPY, KIB, streams[i] = stream_create());
    free_silently(old);
    for (size_t i = COUNT_OF(streams) - 1; i > 0; i--)
        CHECK(!blocks_overlap(old, block_alloc_under(CUPY, KIB, streams[i])), "it is still filled");
}

static void *use_own_stream(void *unused) {
    card_enter(0);
    stream own = {.handle = CU_STREAM_PER_THREAD};
    CHECK_OK(sluice_free(buffer_under(CUPY, KIB, own).ptr, own.handle));
    return unused;
}

/* Nothing finishes their frees, so no timeline is ever free for another. */
TEST(threads_may_outnumber_the_timelines, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    for (int threads = 0; threads < 4500; threads++) {
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, use_own_stream, NULL), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
}

/* No context fence covers a context from cuCtxCreate, and the attached legacy stream is not its. */
ON_EVERY_ROUTE(another_contexts_legacy_stream_is_waited_for, .card = CARD, .backends = VMM) {
    stream legacy = stream_default(0);
    free_silently(block_alloc_under(PYTORCH, 16 * MIB, legacy));
    stream_finish(legacy);
    CUcontext primary = current_context();
    CUcontext other = context_create();
    sim()->sluice_sim_hold(NULL);
    buffer made = buffer_under(PYTORCH, 16 * MIB, legacy);
    CHECK_OK(sluice_free(made.ptr, NULL));
    CUDA(cuCtxSetCurrent, (primary));
    CHECK_EQ(trim(0), 0);
    CHECK_EQ(trim(SLUICE_WAIT), 16 * MIB);

    context_destroy(other);
    CUDA(cuCtxSetCurrent, (primary));
    free_silently(block_alloc_under(PYTORCH, 16 * MIB, legacy));
    for (int ticks = 0; stats_now().held; ticks++) /* the background thread may wait again */
        let_a_tick_pass(ticks);
}

ON_EVERY_ROUTE(a_checked_free_spares_the_reader, .card = CARD, .backends = BOTH,
               .settings = "check=true", .bare = true) {
    test_begin();
    stream s = stream_create();
    stream reader = stream_create_on(0, false);
    buffer made = buffer_under(PYTORCH, MIB, s);
    stream_follow(reader, s);
    hold(reader);
    buffer_check(made, reader);
    stream_destroy(s);
    CHECK_OK(sluice_free(made.ptr, s.handle));
    test_end();
}

static void *fault_soon(void *unused) {
    while (sim()->sluice_sim_blocked_waits() == 0)
        sched_yield();
    sim()->sluice_sim_poison(0);
    return unused;
}

ON_EVERY_ROUTE(a_fault_ends_the_wait, .card = CARD, .backends = BOTH, .bare = true) {
    test_begin();
    sim()->sluice_sim_waits_let_go(false);
    stream s = stream_create();
    stream other = stream_create();
    hold(s);
    CHECK_OK(sluice_free(buffer_under(PYTORCH, 48 * MIB, s).ptr, s.handle));
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, fault_soon, NULL), 0);
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc_under(&ptr, 48 * MIB, 0, other.handle, PYTORCH, NULL, 0),
                SLUICE_DRIVER_ERROR, "ILLEGAL_ADDRESS");
    CHECK_FAILS(sluice_trim(0, 0, SLUICE_WAIT, NULL), SLUICE_DRIVER_ERROR, "ILLEGAL_ADDRESS");
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void *let_it_fault(void *held) {
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    if (running()->simulated)
        sim()->sluice_sim_poison(0);
    go(*(ticket *)held);
    return NULL;
}

/* The stream that Sluice knows only waits for the one that faults. */
TEST(a_fault_elsewhere_ends_a_trim, .card = CARD, .backends = VMM, .gpu = VMM, .streams = ATTACHED,
     .bare = true) {
    test_begin();
    stream s = stream_create();
    stream faulty = stream_create_on(0, false);
    buffer made = buffer_under(PYTORCH, 48 * MIB, s);
    ticket held = hold(faulty);
    if (running()->simulated)
        sim()->sluice_sim_waits_let_go(false);
    else
        buffer_check((buffer){(char *)made.ptr + 64 * MIB, KIB, 0}, faulty);
    stream_follow(s, faulty);
    CHECK_OK(sluice_free(made.ptr, s.handle));
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, let_it_fault, &held), 0);
    CHECK_FAILS(sluice_trim(0, 0, SLUICE_WAIT, NULL), SLUICE_DRIVER_ERROR, "ILLEGAL_ADDRESS");
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

TEST(bad_terms_are_refused, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    void *ptr = &ptr;
    CHECK_FAILS(sluice_alloc_under(&ptr, KIB, 0, NULL, SLUICE_STREAM_OWNED(4), NULL, 0),
                SLUICE_INVALID_ARGUMENT, "not a contract");
    CHECK(!ptr, "a failure must clear it");
    CHECK_FAILS(sluice_alloc_under(&ptr, KIB, 0, NULL, CUPY, "", 0), SLUICE_INVALID_ARGUMENT,
                "empty");
    CHECK_FAILS(sluice_alloc_under(&ptr, KIB, 0, NULL, CUPY, NULL, 77), SLUICE_INVALID_ARGUMENT,
                "not a graph pool");
}
