/* What a trace says. */
#include "traced.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PATH "trace.csv"

static void start(void) {
    enter_scratch_folder();
    CHECK_OK(sluice_start_trace(PATH));
}

static row check_row(size_t index, const char *action, const void *ptr, uint64_t size,
                     const char *rest) {
    row each = row_at(PATH, index);
    CHECK(!strcmp(each.action, action) && each.pointer == (uintptr_t)ptr && each.size == size &&
              !strcmp(each.rest, rest),
          "row %zu should be %s,%p,%" PRIu64 " and %s in:\n%s", index, action, ptr, size, rest,
          text_of(PATH));
    return each;
}

TEST(every_allocation_and_free_has_its_row, .card = CARD, .backends = VMM, .gpu = VMM) {
    stream s = stream_create();
    stream other = stream_create();
    start();
    void *first = take(1000, "model", s);
    void *second = NULL;
    CHECK_OK(sluice_alloc_tagged(&second, 3 * MIB, 0, NULL, "cupy"));
    give_back(take(0, NULL, s), s);
    refusal_of((wish){SIZE_MAX, .on = s});
    CHECK_OK(sluice_record_stream(first, other.handle));
    CHECK_OK(sluice_record_stream(first, NULL));
    CHECK_OK(sluice_record_stream(first, other.handle));
    give_back(first, s);
    CHECK_FAILS(sluice_free(first, s.handle), SLUICE_INVALID_POINTER, "already free");
    give_back(second, other);
    CHECK_OK(sluice_stop_trace());
    give_back(take(KIB, NULL, s), s);

    char rest[64];
    snprintf(rest, sizeof rest, "model,%p 0x0", (void *)other.handle);
    row each = check_row(0, "allocate", first, 1000, "model,");
    CHECK(each.thread == (uint64_t)getpid() && each.stream == (uintptr_t)s.handle, "the first");
    CHECK_EQ(check_row(1, "allocate", second, 3 * MIB, "cupy,").stream, 0);
    check_row(2, "allocate failure", NULL, SIZE_MAX, ",");
    check_row(3, "free", first, 1000, rest);
    CHECK_EQ(check_row(4, "free", second, 3 * MIB, "cupy,").stream, (uintptr_t)other.handle);
    CHECK_EQ(read_rows(PATH, NULL, NULL), 5);
    CHECK_EQ(read_for_replay(PATH).peak_in_use, 3 * MIB + 1000);
}

static uint64_t random_size(uint64_t *random) {
    uint64_t bound = UINT64_MAX >> random_below(random, 64);
    return 1 + random_below(random, bound);
}

static void check_size(const row *each, void *random) {
    CHECK_EQ(each->size, each->thread ? random_size(random) : 1);
}

TEST(sizes_of_every_length_are_written_exactly, .card = CARD, .backends = VMM,
     .streams = ATTACHED) {
    enum { SIZES = 2000 };
    stream s = stream_create();
    CHECK_OK(sluice_set_tag_limit(0, "tiny", 1));
    take(1, "tiny", s);
    sluice_expect_oom(true);
    start();
    void *ptr = NULL;
    uint64_t random = 5;
    for (int i = 0; i < SIZES; i++)
        CHECK_EQ(ask((wish){random_size(&random), s, .tag = "tiny"}, &ptr), SLUICE_OUT_OF_MEMORY);
    CHECK_OK(sluice_stop_trace());
    random = 5;
    CHECK_EQ(read_rows(PATH, check_size, &random), SIZES + 1);
    give_back_all(s);
}

TEST(a_tag_stays_text, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    static const char *const cells[][2] = {{"=1+1", "'=1+1,"},
                                           {"+1", "'+1,"},
                                           {"-1", "'-1,"},
                                           {"@a", "'@a,"},
                                           {"'a", "''a,"},
                                           {" =1", "\"' =1\","},
                                           {"\t=1", "\\x09=1,"},
                                           {"a,=1", "\"a,=1\","},
                                           {"a;=1", "a\\x3b=1,"},
                                           {"\"a\"", "\"\"\"a\"\"\","},
                                           {"a\r\n=1", "a\\x0d\\x0a=1,"},
                                           {"a\\x41", "a\\\\x41,"},
                                           {"caf\xc3\xa9\xff", "caf\xc3\xa9\\xff,"}};
    stream s = stream_create();
    start();
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        void *ptr = take(KIB, cells[i][0], s);
        CHECK_OK(sluice_flush_trace(NULL, 0));
        check_row(i, "allocate", ptr, KIB, cells[i][1]);
    }
    char longest[SLUICE_MAX_TAG_LENGTH + 1] = {0};
    take(KIB, memset(longest, ';', SLUICE_MAX_TAG_LENGTH), s);
    give_back_all(s);
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(strlen(row_at(PATH, COUNT_OF(cells)).rest), 4 * SLUICE_MAX_TAG_LENGTH + 1);
    CHECK_EQ(read_for_replay(PATH).events, 2 * (COUNT_OF(cells) + 1));
}

TEST(a_trace_begins_with_the_blocks_already_live, .card = CARD, .simulator = "devices=2",
     .backends = BOTH) {
    stream s = stream_create();
    void *older = take(5 * MIB, "model", s);
    block elsewhere = block_alloc(4096, stream_create_on(1, false));
    start();
    CHECK_EQ(check_row(0, "allocate", older, 5 * MIB, "model,").thread, 0);
    CHECK_EQ(check_row(1, "allocate", elsewhere.ptr, 4096, ",").device, 1);
    give_back(older, s);
    CHECK_OK(sluice_stop_trace());
    check_row(2, "free", older, 5 * MIB, "model,");
}

TEST(under_check_a_trace_has_no_guards, .card = CARD, .settings = "check=true", .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    void *older = take(5 * MIB, NULL, s);
    start();
    void *newer = take(1000, NULL, s);
    give_back(older, s);
    CHECK_OK(sluice_stop_trace());
    check_row(1, "allocate", newer, 1000, ",");
    check_row(2, "free", older, 5 * MIB, ",");
    give_back(newer, s);
}

TEST(a_block_whose_free_failed_is_still_live, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    start();
    void *ptr = take(MIB, NULL, s);
    sim()->sluice_sim_fail("cuEventRecord", 1, 999);
    CHECK_FAILS(sluice_free(ptr, s.handle), SLUICE_DRIVER_ERROR, "cuEventRecord");
    CHECK_OK(sluice_flush_trace(NULL, 0));
    CHECK_EQ(read_for_replay(PATH).live_at_end, 1);
    give_back(ptr, s);
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(read_for_replay(PATH).live_at_end, 0);
}

TEST(shared_blocks_and_a_restored_graph_pool_are_traced, .card = CARD, .backends = VMM,
     .streams = ATTACHED) {
    stream s = stream_create();
    sluice_graph_pool pool = pool_create();
    start();
    void *shared = NULL;
    CHECK_OK(ask((wish){100, s, .origin.sharing = SLUICE_STABLE}, &shared));
    capture begun = capture_begin(s, pool);
    buffer saved = buffer_alloc(2000, s);
    graph g = capture_end(begun);
    buffer_drop(saved, s);
    buffer later = buffer_alloc_from(pool, 3000, s);
    CHECK_OK(sluice_graph_pool_restore(pool, &(sluice_saved_block){saved.ptr, 2000}, 1, s.handle));
    CHECK_OK(sluice_stop_trace());
    check_row(0, "allocate", shared, 100, ",");
    check_row(4, "free", later.ptr, 3000, ",");
    check_row(5, "allocate", saved.ptr, 2000, ",");
    give_back_all(s);
    graph_destroy(g);
    CHECK_OK(sluice_graph_pool_release(pool));
}

TEST(a_traced_hit_makes_no_driver_call, .card = CARD, .backends = VMM, .streams = ATTACHED) {
    enum { BLOCKS = 20000 }; /* more than a queue holds */
    static void *blocks[BLOCKS];
    stream s = stream_create();
    start();
    uint64_t calls = 0;
    for (int pass = 0; pass < 2; pass++) {
        calls = sim()->sluice_sim_calls(NULL);
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = take(512, NULL, s);
        for (size_t i = 0; i < BLOCKS; i++)
            give_back(blocks[i * 7919 % BLOCKS], s);
    }
    CHECK_EQ(sim()->sluice_sim_calls(NULL), calls);
    CHECK_OK(sluice_stop_trace());
    replayed read = read_for_replay(PATH);
    CHECK(read.events == 4ULL * BLOCKS && read.peak_in_use == 512ULL * BLOCKS, "rows are missing");
}

static void check_that_a_call_made_it(const row *each, void *unused) {
    (void)unused;
    CHECK(each->thread != 0, "the free of 0x%" PRIx64 " came too late", each->pointer);
    CHECK_EQ(strcmp(each->rest, each->size % 2 ? "odd," : "even,"), 0);
}

enum { CALLS_PER_THREAD = 10000, THREADS = 4 };

static _Atomic(void *) exchange[8];
static stream common;

/* Frees what other threads have allocated, so that addresses pass between them all the time. */
static void trade_blocks(void *seed) {
    for (int i = 0; i < CALLS_PER_THREAD; i++) {
        size_t size = 1 + random_below(seed, i % 2 ? KIB : 200 * KIB);
        void *ptr = take(size, size % 2 ? "odd" : "even", common);
        give_back(atomic_exchange(&exchange[random_below(seed, COUNT_OF(exchange))], ptr), common);
    }
}

TEST(rows_are_in_order_when_threads_pass_addresses_around, .card = CARD, .backends = VMM,
     .streams = ATTACHED) {
    uint64_t seeds[THREADS] = {1, 2, 3, 4};
    common = stream_create();
    start();
    for (int round = 0; round < 2; round++) /* the second threads take over the queues */
        run_threads(trade_blocks, seeds, sizeof *seeds, THREADS);
    give_back_all(common);
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(read_rows(PATH, check_that_a_call_made_it, NULL), 4 * THREADS * CALLS_PER_THREAD);
    CHECK_EQ(read_for_replay(PATH).live_at_end, 0);
}

static void trade_or_switch(void *seed) {
    if (*(uint64_t *)seed) {
        trade_blocks(seed);
        return;
    }
    for (int i = 0; i < 20; i++) {
        char path[4096];
        CHECK_OK(sluice_start_trace("part.csv"));
        CHECK_OK(sluice_flush_trace(path, sizeof path));
        CHECK_OK(sluice_stop_trace());
        CHECK_LE(read_for_replay(path).live_at_end, COUNT_OF(exchange) + 4ULL * THREADS);
        CHECK_EQ(unlink(path), 0);
    }
}

TEST(traces_start_and_stop_while_threads_allocate, .card = CARD, .backends = VMM,
     .streams = ATTACHED) {
    uint64_t seeds[THREADS] = {1, 2, 3, 0};
    common = stream_create();
    enter_scratch_folder();
    run_threads(trade_or_switch, seeds, sizeof *seeds, THREADS);
    give_back_all(common);
}

/* Once it is set, the monotonic clock gives each of its times twice. */
static _Atomic uint64_t half_ticks;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock != CLOCK_MONOTONIC || !atomic_load(&half_ticks))
        return (int)syscall(SYS_clock_gettime, clock, now);
    uint64_t ticks = atomic_fetch_add(&half_ticks, 1) / 2;
    *now = (struct timespec){(time_t)(ticks / 1000000000), (long)(ticks % 1000000000)};
    return 0;
}

static sem_t turns[2];

/* The two threads strictly take turns, and each makes one or two calls on the one block. */
static void take_turns(void *side) {
    uint64_t own = *(uint64_t *)side;
    for (int turn = 0; turn < 300; turn++) {
        sem_wait(&turns[own]);
        for (int call = 0; call <= (turn % 3 == 0); call++) {
            void *live = exchange[0];
            exchange[0] = live ? NULL : take(MIB, "even", common);
            give_back(live, common);
        }
        sem_post(&turns[1 - own]);
    }
}

TEST(rows_are_in_order_on_a_coarse_clock, .card = CARD, .backends = VMM, .streams = ATTACHED) {
    uint64_t sides[] = {0, 1};
    common = stream_create();
    CHECK(sem_init(&turns[0], 0, 1) == 0 && sem_init(&turns[1], 0, 0) == 0, "no semaphores");
    half_ticks = 2;
    start();
    run_threads(take_turns, sides, sizeof *sides, 2);
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(read_rows(PATH, check_that_a_call_made_it, NULL), 800);
}

/* Never change the sample: users have traces like it. */
TEST(a_trace_of_the_first_release_is_still_read, .card = CARD, .backends = VMM,
     .streams = UNATTACHED, .bare = true) {
    replayed read = read_for_replay(SAMPLE_TRACE);
    CHECK_EQ(read.peak_in_use, 9 * MIB + 1000); /* of device 0 */
    CHECK_EQ(read.events, 5);
    CHECK(read.live_at_end == 1 && read.failed_allocations == 1, "rows are missing");
}
