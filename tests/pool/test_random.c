/* Seeded random calls, under the harness's invariants and the simulator's race checker. On `vmm`,
 * every failure is also held to the test's own count of pages.
 *
 *     pool_tests VARIANT [FIRST_SEED [STEPS [SEEDS]]]
 *
 * With one thread a seed repeats exactly. With more it repeats each thread's choices only as far as
 * they do not depend on the others. */
#include "page_count.h"
#include "support/harness.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_WORKERS = 4, STREAMS = 4, MAX_BLOCKS = 48, MAX_HOLDS = 3, ROUNDS = 8 };
enum { DEFAULT_STEPS = 6000, FEW_SEEDS = 2, MANY_SEEDS = 40 };

typedef struct block_list {
    block items[MAX_BLOCKS];
    size_t count;
} block_list;

typedef struct worker {
    uint64_t state;
    stream streams[STREAMS];
    block_list blocks;
    ticket holds[MAX_HOLDS];
    size_t hold_count;
} worker;

typedef struct plan {
    uint64_t seed;
    uint64_t steps; /* of all workers together */
    size_t worker_count;
} plan;

static plan run;
static worker workers[MAX_WORKERS];

/* Streams that every worker uses: an attached one, an unattached one and the legacy stream. */
static stream shared_streams[3];

/* Taken before any lock of the harness. Guards `mailbox`: blocks on their way to another worker. */
static pthread_mutex_t mailbox_lock = PTHREAD_MUTEX_INITIALIZER;
static block_list mailbox;

/* While threads race, pages cannot be counted. So in some rounds they ask only for what must fit
 * however the blocks lie: `claimed` bounds the pages under all blocks, live or being requested. */
static bool asks_only_for_what_fits;
static _Atomic uint64_t claimed;

static uint64_t below(worker *self, uint64_t bound) {
    return random_below(&self->state, bound);
}

static uint64_t most_pages_under(size_t size) {
    return bytes_of_pages_needed(size, 0) + page_size_for(size);
}

static stream any_stream(worker *self) {
    if (below(self, 5) == 0)
        return shared_streams[below(self, COUNT_OF(shared_streams))];
    return self->streams[below(self, STREAMS)];
}

static block *any_block(worker *self) {
    return self->blocks.count ? &self->blocks.items[below(self, self->blocks.count)] : NULL;
}

static block take(block_list *list, block *item) {
    block taken = *item;
    *item = list->items[--list->count];
    return taken;
}

/* From 1 byte to the card, with every order of magnitude as likely, and often a round number. */
static size_t any_size(worker *self) {
    uint64_t card = running()->test->card;
    unsigned lowest = below(self, 2) ? 0 : floor_log2(MIB);
    uint64_t magnitude = (uint64_t)1 << (lowest + below(self, floor_log2(card) + 1 - lowest));
    if (below(self, 4) == 0)
        return max_u64(1, magnitude + below(self, 3) - 1);
    return min_u64(card, magnitude + below(self, magnitude));
}

static size_t any_alignment(worker *self) {
    return below(self, 8) ? 0 : (size_t)1 << below(self, floor_log2(32 * MIB) + 1);
}

static uint64_t pages_under_all_blocks(void) {
    static block all[(MAX_WORKERS + 1) * MAX_BLOCKS];
    size_t count = 0;
    for (size_t i = 0; i <= run.worker_count; i++) {
        const block_list *list = i < run.worker_count ? &workers[i].blocks : &mailbox;
        for (size_t j = 0; j < list->count; j++)
            all[count++] = list->items[j];
    }
    return bytes_of_pages_under(all, count);
}

static void judge_failure(size_t size, size_t alignment, stream s) {
    bool promised = running()->backend == VMM;
    CHECK(!promised || !asks_only_for_what_fits, "%zu bytes aligned to %zu must fit: %s", size,
          alignment, sluice_last_error());
    if (threads_are_running())
        return;
    if (promised) {
        uint64_t live = pages_under_all_blocks();
        CHECK(live + bytes_of_pages_needed(size, alignment) > capacity(),
              "%zu bytes aligned to %zu fit beside %" PRIu64 " bytes of pages: %s", size, alignment,
              live, sluice_last_error());
    }
    block again;
    CHECK_FAILS(block_try_alloc(&again, size, alignment, s), SLUICE_OUT_OF_MEMORY, "");
}

static void request(worker *self, size_t size, size_t alignment) {
    uint64_t claim = most_pages_under(size) + alignment;
    bool must_fit = atomic_fetch_add(&claimed, claim) + claim <= capacity();
    if (self->blocks.count < MAX_BLOCKS && (must_fit || !asks_only_for_what_fits)) {
        block b;
        stream s = any_stream(self);
        sluice_status status = block_try_alloc(&b, size, alignment, s);
        if (status == SLUICE_OK) {
            self->blocks.items[self->blocks.count++] = b;
            claim = alignment;
        } else {
            CHECK_FAILS(status, SLUICE_OUT_OF_MEMORY, "");
            judge_failure(size, alignment, s);
        }
    }
    claimed -= claim;
}

static void release(block b) {
    block_free(b);
    claimed -= most_pages_under(b.size);
}

static void allocate_any(worker *self) {
    size_t size = any_size(self);
    request(self, size, any_alignment(self));
}

/* The hardest request that must succeed. It is freed at once, so that the card does not stay full.
 */
static void allocate_all_that_fits(worker *self) {
    if (threads_are_running() || running()->backend != VMM)
        return;
    uint64_t page = page_size_for(MIB);
    uint64_t size = (capacity() - pages_under_all_blocks()) / page * page;
    size_t count = self->blocks.count;
    if (size)
        request(self, size, 0);
    if (self->blocks.count > count)
        release(take(&self->blocks, &self->blocks.items[count]));
}

static void free_any(worker *self) {
    block *b = any_block(self);
    if (b)
        release(take(&self->blocks, b));
}

static void free_all(worker *self) {
    while (self->blocks.count)
        free_any(self);
}

static void hand_over_any(worker *self) {
    block *b = any_block(self);
    if (b)
        block_hand_over(b, any_stream(self));
}

static void use_any(worker *self) {
    block *b = any_block(self);
    if (!b)
        return;
    stream s = any_stream(self);
    if (s.attached && below(self, 2)) {
        block_record(*b, s);
        block_read(*b, s);
    } else {
        block_use(*b, s);
    }
}

static void let_one_go(worker *self) {
    if (!self->hold_count)
        return;
    ticket *chosen = &self->holds[below(self, self->hold_count)];
    go(*chosen);
    *chosen = self->holds[--self->hold_count];
}

static void hold_any(worker *self) {
    if (self->hold_count == MAX_HOLDS)
        let_one_go(self);
    ticket held = hold(any_stream(self));
    self->holds[self->hold_count++] = held;
}

static void trim_some(worker *self) {
    size_t keep = below(self, 2) ? 0 : below(self, capacity());
    trim_on(0, keep, below(self, 4) ? 0 : SLUICE_WAIT);
}

static void move_blocks(worker *self, stream from, stream to) {
    for (size_t i = 0; i < self->blocks.count; i++)
        if (self->blocks.items[i].home.handle == from.handle)
            block_hand_over(&self->blocks.items[i], to);
}

static void replace_a_stream(worker *self) {
    size_t index = below(self, STREAMS);
    move_blocks(self, self->streams[index], self->streams[(index + 1) % STREAMS]);
    stream_destroy(self->streams[index]);
    self->streams[index] = stream_create_on(0, below(self, 2));
}

static void attach_or_detach(worker *self) {
    stream *s = &self->streams[below(self, STREAMS)];
    if (s->attached)
        stream_detach(s);
    else
        stream_attach(s);
    move_blocks(self, *s, *s);
}

static void use_the_per_thread_stream(worker *self) {
    block *b = any_block(self);
    if (!b)
        return;
    block_hand_over(b, (stream){.handle = CU_STREAM_PER_THREAD});
    release(take(&self->blocks, b));
}

static void exchange_blocks(worker *self) {
    pthread_mutex_lock(&mailbox_lock);
    block *outgoing = any_block(self);
    if (mailbox.count && self->blocks.count < MAX_BLOCKS && below(self, 3)) {
        self->blocks.items[self->blocks.count++] = take(&mailbox, &mailbox.items[0]);
    } else if (outgoing && mailbox.count < MAX_BLOCKS) {
        block_hand_over(outgoing, shared_streams[below(self, COUNT_OF(shared_streams))]);
        mailbox.items[mailbox.count++] = take(&self->blocks, outgoing);
    }
    pthread_mutex_unlock(&mailbox_lock);
}

static const struct {
    void (*act)(worker *self);
    unsigned weight;
} actions[] = {
    {allocate_any, 160},   {allocate_all_that_fits, 6},
    {free_any, 110},       {free_all, 1},
    {hand_over_any, 16},   {use_any, 28},
    {hold_any, 20},        {let_one_go, 14},
    {trim_some, 6},        {replace_a_stream, 8},
    {attach_or_detach, 4}, {use_the_per_thread_stream, 6},
    {exchange_blocks, 16},
};

static void work_for_a_round(void *item) {
    worker *self = item;
    uint64_t total_weight = 0;
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        total_weight += actions[i].weight;
    for (uint64_t step = 0; step <= run.steps / ROUNDS / run.worker_count; step++) {
        size_t chosen = 0;
        for (uint64_t draw = below(self, total_weight); draw >= actions[chosen].weight; chosen++)
            draw -= actions[chosen].weight;
        actions[chosen].act(self);
    }
}

static void start_workers(void) {
    uint64_t state = run.seed;
    shared_streams[0] = stream_create_on(0, true);
    shared_streams[1] = stream_create_on(0, false);
    if (random_below(&state, 2))
        stream_attach(&shared_streams[2]);
    for (size_t i = 0; i < run.worker_count; i++) {
        workers[i].state = random_below(&state, UINT64_MAX);
        for (size_t j = 0; j < STREAMS; j++)
            workers[i].streams[j] = stream_create_on(0, random_below(&state, 2));
    }
}

static void run_one_seed(void *unused) {
    (void)unused;
    start_workers();
    for (int round = 0; round < ROUNDS; round++) {
        asks_only_for_what_fits = run.worker_count > 1 && round % 2 == 0;
        for (size_t i = 0; asks_only_for_what_fits && i < run.worker_count; i++)
            free_all(&workers[i]);
        run_threads(work_for_a_round, workers, sizeof *workers, run.worker_count);
        asks_only_for_what_fits = false;
        check_counters(0);
        allocate_all_that_fits(&workers[0]);
    }
    CHECK_LE(run.steps / 100, stats_now().allocations);
}

/* Most where a seed is cheap and every failure is counted exactly. */
static uint64_t default_seeds(size_t worker_count) {
    bool is_exact = worker_count == 1 && running()->backend == VMM;
    bool is_cheap = running()->test->card < GIB && !is_sanitized();
    return is_exact && is_cheap ? MANY_SEEDS : FEW_SEEDS;
}

static void run_seeds(size_t worker_count) {
    uint64_t first_seed = test_argument(0, 1);
    bool seed_is_given = first_seed == test_argument(0, 0);
    uint64_t seeds = test_argument(2, seed_is_given ? 1 : default_seeds(worker_count));
    for (uint64_t i = 0; i < seeds; i++) {
        run = (plan){first_seed + i, test_argument(1, DEFAULT_STEPS), worker_count};
        CHECK(passes_in_child(run_one_seed, NULL), "to repeat it: %s %s %" PRIu64 " %" PRIu64,
              test_program(), running()->name, run.seed, run.steps);
    }
}

#define RANDOM_TESTS(name, ...)                                                                    \
    TEST(random_calls_##name, .streams = MIXED, .bare = true, __VA_ARGS__) {                       \
        run_seeds(1);                                                                              \
    }                                                                                              \
    TEST(random_threads_##name, .streams = MIXED, .bare = true, __VA_ARGS__) {                     \
        run_seeds(MAX_WORKERS);                                                                    \
    }

RANDOM_TESTS(on_a_small_card, .card = 64 * MIB, .backends = VMM | PLAIN)
RANDOM_TESTS(on_a_large_card, .card = 16 * GIB, .backends = VMM | PLAIN)
RANDOM_TESTS(under_a_tight_limit, .card = 64 * MIB, .limit = 31 * MIB, .settings = "slack=0",
             .backends = VMM | PLAIN)
RANDOM_TESTS(under_a_limit_with_headroom, .card = 16 * GIB, .limit = 5 * GIB,
             .settings = "headroom=12GiB", .backends = VMM)
RANDOM_TESTS(without_stream_ids, .card = 64 * MIB, .simulator = "version=11.0", .backends = VMM)
RANDOM_TESTS(placed_deterministically, .card = 64 * MIB, .settings = "deterministic=true",
             .backends = VMM | PLAIN)
RANDOM_TESTS(placed_deterministically_on_a_large_card, .card = 16 * GIB,
             .settings = "deterministic=true", .backends = VMM)
