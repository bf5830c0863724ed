/* Threads run a framework's operations side by side, each on a stream of its own: temporaries that
 * are freed with no word, and read on a stream that Sluice never hears of. Meanwhile another
 * thread's miss fences the context, and the background thread gives pages back.
 *
 *     stress_tests VARIANT [SECONDS]
 */
#include "base/clock.h"
#include "contracts/routes.h"

#include <inttypes.h>
#include <stdio.h>

enum { THREADS = 4, TEMPORARIES = 6, LEAST_OPERATIONS = 20 };
enum { GPU_SECONDS = 3, SIMULATED_SECONDS = 1 };

#define BALLAST_SIZE (256 * MIB)

typedef struct worker {
    uint64_t state;
    stream own, reader;
    block result;
    ticket last_hold;
    bool has_hold;
} worker;

static block ballast;
static uint64_t deadline;

static uint64_t below(worker *self, uint64_t bound) {
    return random_below(&self->state, bound);
}

/* On a GPU with a long kernel, and on the simulator until the next delay. */
static void delay(worker *self, stream s) {
    if (!running()->simulated) {
        block_read(ballast, s);
        return;
    }
    if (self->has_hold)
        go(self->last_hold);
    self->last_hold = hold(s);
    self->has_hold = true;
}

/* Tensors often end just where a page does, and their kernels' scratch does not. */
static block tensor(worker *self) {
    size_t size = below(self, 2) ? MIB << below(self, 5) : 1 + below(self, KIB << below(self, 14));
    return block_alloc_under(PYTORCH, size, self->own);
}

static void operate(worker *self) {
    block temporaries[TEMPORARIES];
    for (size_t i = 0; i < TEMPORARIES; i++)
        temporaries[i] = tensor(self);
    delay(self, self->reader);
    block_read(self->result, self->reader);
    block_free(self->result);
    stream_follow(self->own, self->reader);
    self->result = tensor(self);
    for (size_t i = 0; i < TEMPORARIES; i++)
        block_free(temporaries[i]);
    if (below(self, 4) == 0)
        CUDA(cuStreamSynchronize, (self->own.handle));
}

static void work(void *item) {
    worker *self = item;
    card_enter(0);
    self->result = tensor(self);
    for (uint64_t done = 0; done < LEAST_OPERATIONS || clock_now() < deadline; done++)
        operate(self);
    block_free(self->result);
}

static void run_workers(void) {
    bool simulated = running()->simulated;
    if (!simulated)
        ballast = block_alloc(BALLAST_SIZE, stream_create());
    worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        workers[i] = (worker){
            .state = (i + 1) << 32, .own = stream_create(), .reader = stream_create_on(0, false)};
    check_counters_every(64);
    deadline =
        clock_now() + (test_argument(0, simulated ? SIMULATED_SECONDS : GPU_SECONDS) * SECOND);
    run_threads(work, workers, sizeof *workers, THREADS);
    go_all();
    CUDA(cuCtxSynchronize, ());

    sluice_stats stats = stats_now();
    printf("%" PRIu64 " blocks, %" PRIu64 " pages moved, %" PRIu64 " wrong words%s\n",
           stats.allocations, stats.pages_moved, card_wrong_words_so_far(0),
           simulated ? " (simulated)" : "");
    fflush(stdout);
    CHECK_EQ(card_wrong_words_so_far(0), 0);
    CHECK(stats.pages_moved > 0, "no page moved");
}

#define BUSY                                                                                       \
    .card = 8 * GIB, .settings = "slack=0,idle=1ms", .backends = VMM, .gpu = VMM,                  \
    .streams = ATTACHED, .timeout = 60

TEST(owned_blocks_stay_right_by_context_fences, BUSY) {
    sluice_private_allow_context_fences(true);
    run_workers();
}

TEST(owned_blocks_stay_right_by_waiting, BUSY) {
    run_workers();
}
