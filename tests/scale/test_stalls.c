/* However much the background thread has to do, a hit waits behind only a batch of it. */
#include "scale.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Too large for a stream's cache, so that the hit needs the pool's lock. */
#define PROBE_SIZE (256 * KIB)

enum { ATTEMPTS = 30 };

typedef struct stall {
    size_t count, size; /* of the blocks */
    size_t stride;      /* one in this many is freed */
    uint64_t (*meter)(void);
    /* How far the meter rose: at most during one probe, at most between two, and in all. */
    uint64_t longest, unseen, total;
} stall;

static void *let_pages_fall_idle(void *done) {
    sim()->sluice_sim_advance(DEFAULT_IDLE + SECOND);
    atomic_store((atomic_bool *)done, true);
    return NULL;
}

static void probe_while_time_passes(stall *self, stream s) {
    atomic_bool done = false;
    pthread_t thread;
    uint64_t first = self->meter();
    uint64_t last = first;
    CHECK_EQ(pthread_create(&thread, NULL, let_pages_fall_idle, &done), 0);
    while (!atomic_load(&done)) {
        void *probe = NULL;
        uint64_t before = self->meter();
        CHECK_OK(sluice_alloc(&probe, PROBE_SIZE, 0, s.handle));
        CHECK_OK(sluice_free(probe, s.handle));
        self->unseen = max_u64(self->unseen, before - last);
        last = self->meter();
        self->longest = max_u64(self->longest, last - before);
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    }
    CHECK_EQ(pthread_join(thread, NULL), 0);
    self->unseen = max_u64(self->unseen, self->meter() - last);
    self->total = self->meter() - first;
}

static void measure_the_stall(void *item) {
    stall *self = item;
    stream s = stream_create();
    void **blocks = calloc(self->count, sizeof *blocks);
    CHECK(blocks, "out of host memory");
    /* The probe gets a hole of its own, on a page that stays. */
    block hole = block_alloc(PROBE_SIZE, s);
    block_alloc(PROBE_SIZE, s);
    block large = block_alloc(GIB, s);
    block_free(hole);
    block_free(large);
    for (size_t i = 0; i < self->count; i++)
        CHECK_OK(sluice_alloc(&blocks[i], self->size, 0, s.handle));
    for (size_t i = 0; i < self->count; i += self->stride) {
        CHECK_OK(sluice_free(blocks[i], s.handle));
        blocks[i] = NULL;
    }
    uint64_t held = sim()->sluice_sim_held(0);
    probe_while_time_passes(self, s);
    CHECK(sim()->sluice_sim_held(0) < held, "the background thread gave nothing back");
    for (size_t i = 0; i < self->count; i++)
        CHECK_OK(sluice_free(blocks[i], s.handle));
    free((void *)blocks);
}

/* If the probing thread loses its processor, the meter runs on without it. Within a probe that
 * lengthens the wait, and between two it could hide one. So it takes one attempt that stays within
 * the bound and did not miss most of the work. */
static void check_that_no_hit_waits_longer(uint64_t bound, stall plan) {
    stall *run = shared_memory(sizeof *run);
    uint64_t longest = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        *run = plan;
        CHECK(passes_in_child(measure_the_stall, run), "the child failed");
        printf("the longest wait was %" PRIu64 "\n", run->longest);
        if (run->longest <= bound && run->unseen <= max_u64(bound, run->total / 2))
            return;
        longest = max_u64(longest, run->longest);
    }
    CHECK_LE(longest, bound);
    test_skip("the machine is too busy to run two threads side by side");
}

static uint64_t driver_calls(void) {
    return sim()->sluice_sim_calls(NULL);
}

TEST(a_hit_waits_behind_few_of_the_calls_that_give_pages_back, AT_SCALE, .backends = VMM,
     .bare = true) {
    check_that_no_hit_waits_longer(
        2000, (stall){.count = 40000, .size = 512 * KIB, .stride = 1, .meter = driver_calls});
}

TEST(a_hit_waits_behind_few_of_the_steps_among_many_blocks, AT_SCALE, .backends = VMM,
     .bare = true) {
    skip_unless_steps_are_counted();
    check_that_no_hit_waits_longer(
        50000, (stall){.count = 300000, .size = 512, .stride = 2, .meter = work_so_far});
}
