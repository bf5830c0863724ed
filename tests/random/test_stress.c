/* Eight threads fill and check blocks on random streams, under a limit so tight that pages keep
 * moving, and passing from stream to stream while their work is unfinished.
 *
 *     stress_tests VARIANT [SECONDS]
 */
#include "base/clock.h"
#include "support/harness.h"

#include <inttypes.h>
#include <stdio.h>

enum { THREADS = 8, STREAMS = 12, MAX_BLOCKS = 8, LEAST_ACTIONS = 200 };
enum { GPU_SECONDS = 5, SIMULATED_SECONDS = 1 };

/* Kernels must lag behind the host, but not without bound. */
enum { ACTIONS_BETWEEN_WAITS = 64 };

#define SHARE_OF_A_THREAD (20 * MIB)
#define LIMIT (THREADS * SHARE_OF_A_THREAD)
#define BALLAST_SIZE (1 * GIB)

typedef struct worker {
    uint64_t state;
    stream own; /* unattached, and replaced while its work runs */
    block blocks[MAX_BLOCKS];
    size_t block_count;
    uint64_t bytes;
    ticket last_hold;
    bool has_hold;
    uint64_t operations;
    uint64_t waits_asked_for;
} worker;

static stream streams[STREAMS];
static CUdeviceptr ballast;
static uint64_t deadline;

static uint64_t below(worker *self, uint64_t bound) {
    return random_below(&self->state, bound);
}

static stream any_stream(worker *self) {
    uint64_t draw = below(self, STREAMS + 3);
    if (draw == STREAMS)
        return (stream){.handle = CU_STREAM_PER_THREAD};
    return draw < STREAMS ? streams[draw] : self->own;
}

/* Delays a stream: on a GPU with a long kernel, and on the simulator until the next delay. */
static void delay(worker *self, stream s) {
    if (!running()->simulated) {
        card_check_words(0, (const void *)(uintptr_t)ballast, BALLAST_SIZE / sizeof(uint32_t), 0,
                         s.handle);
        return;
    }
    if (self->has_hold)
        go(self->last_hold);
    self->last_hold = hold(s);
    self->has_hold = true;
}

static void hand_over(worker *self, block *b, stream s) {
    block_hand_over(b, s);
    self->waits_asked_for++;
}

static void free_one(worker *self) {
    block *chosen = &self->blocks[below(self, self->block_count)];
    if (below(self, 3) == 0)
        hand_over(self, chosen, any_stream(self));
    if (below(self, 2))
        delay(self, chosen->home);
    block_free(*chosen);
    self->bytes -= chosen->size;
    *chosen = self->blocks[--self->block_count];
}

static void allocate_one(worker *self) {
    size_t size = 1 + below(self, below(self, 4) ? 12 * MIB : MIB);
    while (self->block_count == MAX_BLOCKS || self->bytes + size > SHARE_OF_A_THREAD)
        free_one(self);
    block *added = &self->blocks[self->block_count];
    sluice_status status = block_try_alloc(added, size, 0, any_stream(self));
    if (status == SLUICE_OK) {
        self->block_count++;
        self->bytes += size;
    } else {
        CHECK_FAILS(status, SLUICE_OUT_OF_MEMORY, "");
    }
}

static void use_elsewhere(worker *self) {
    block chosen = self->blocks[below(self, self->block_count)];
    stream s = any_stream(self);
    if (s.attached)
        block_record(chosen, s);
    delay(self, s);
    block_read(chosen, s);
    self->waits_asked_for += s.handle != chosen.home.handle;
    if (!s.attached)
        block_record(chosen, s);
}

static void replace_own_stream(worker *self) {
    for (size_t i = 0; i < self->block_count; i++)
        if (self->blocks[i].home.handle == self->own.handle)
            hand_over(self, &self->blocks[i], streams[below(self, STREAMS)]);
    stream_destroy(self->own);
    self->own = stream_create_on(0, false);
}

static void act(worker *self) {
    uint64_t draw = below(self, 200);
    if (draw < 140 || !self->block_count)
        allocate_one(self);
    else if (draw < 160)
        free_one(self);
    else if (draw < 196)
        use_elsewhere(self);
    else if (draw < 199)
        replace_own_stream(self);
    else
        trim_on(0, below(self, LIMIT), below(self, 4) ? 0 : SLUICE_WAIT);
}

static void work(void *item) {
    worker *self = item;
    card_enter(0);
    self->own = stream_create_on(0, false);
    for (uint64_t actions = 1; actions <= LEAST_ACTIONS || clock_now() < deadline; actions++) {
        act(self);
        if (actions % ACTIONS_BETWEEN_WAITS == 0)
            CUDA(cuStreamSynchronize, (any_stream(self).handle));
    }
    while (self->block_count)
        free_one(self);
    CUDA(cuStreamSynchronize, (CU_STREAM_PER_THREAD));
    self->operations = steps_of_this_thread();
}

static void make_ballast(void) {
    CUDA(cuMemAlloc_v2, (&ballast, BALLAST_SIZE));
    CUDA(cuMemsetD32Async, (ballast, 0, BALLAST_SIZE / sizeof(uint32_t), NULL));
    CUDA(cuCtxSynchronize, ());
}

TEST(no_word_is_wrong, .card = LIMIT, .settings = "slack=0", .backends = VMM, .gpu = VMM,
     .streams = MIXED, .timeout = 60) {
    bool simulated = running()->simulated;
    uint64_t seconds = test_argument(0, simulated ? SIMULATED_SECONDS : GPU_SECONDS);
    if (!simulated)
        make_ballast();
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = stream_create_on(0, i % 2);
    worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        workers[i] = (worker){.state = (i + 1) << 32};
    check_counters_every(64);
    deadline = clock_now() + (seconds * 1000 * MILLISECOND);
    run_threads(work, workers, sizeof *workers, THREADS);
    go_all();
    CUDA(cuCtxSynchronize, ());

    uint64_t operations = 0;
    uint64_t waits_asked_for = 0;
    for (size_t i = 0; i < THREADS; i++) {
        operations += workers[i].operations;
        waits_asked_for += workers[i].waits_asked_for;
    }
    sluice_stats stats = stats_now();
    printf("%" PRIu64 " operations, %" PRIu64 " pages moved, %" PRIu64 " host waits, %" PRIu64
           " out of memory, %" PRIu64 " wrong words%s\n",
           operations, stats.pages_moved, stats.host_waits, stats.failures,
           card_wrong_words_so_far(0), simulated ? " (simulated)" : "");
    fflush(stdout);
    CHECK_EQ(card_wrong_words_so_far(0), 0);
    CHECK(stats.pages_moved > 0, "no page moved");
    if (simulated)
        CHECK(sim()->sluice_sim_calls("cuStreamWaitEvent") > waits_asked_for,
              "Sluice inserted no wait");
}
