/* Throughput of alloc/free pairs on several threads. */
#include "measure.h"

#include "base/clock.h"
#include "base/size.h"
#include "random.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_THREADS = 256, PAIRS_PER_PASS = 256, EVENTS_PER_PASS = 2 * PAIRS_PER_PASS };

#define WARM_UP_NS (50 * MILLISECOND)
#define TIMED_NS (150 * MILLISECOND)

/* One thread's share. The main thread reads the results after joining it. */
typedef struct lane {
    const rig *bench;
    size_t index;
    uint64_t timed_from; /* the same for all lanes, so that they overlap */
    pthread_t thread;
    uint64_t pairs;
    uint64_t began;
    uint64_t ended;
    sluice_status status;
    failure why;
} lane;

/* Runs at least one pass. */
static sluice_status run_until(lane *self, pass *run, uint64_t deadline) {
    uint64_t pairs = 0;
    self->began = clock_now();
    do {
        TRY(allocator_check(&self->bench->subject, pass_run(run).error, &self->why));
        pairs += PAIRS_PER_PASS;
    } while (clock_now() < deadline);
    self->ended = clock_now();
    self->pairs = pairs;
    return SLUICE_OK;
}

static void make_pairs(trace_event events[EVENTS_PER_PASS], uint64_t seed) {
    for (size_t i = 0; i < EVENTS_PER_PASS; i += 2) {
        uint64_t size = random_small_size(&seed);
        events[i] = (trace_event){.size = size};
        events[i + 1] = (trace_event){.size = size, .is_free = true};
    }
}

static sluice_status run_lane(lane *self) {
    const rig *bench = self->bench;
    TRY(GPU_CALL(&bench->card, &self->why, cuCtxSetCurrent, (bench->card.context)));

    trace_event events[EVENTS_PER_PASS];
    make_pairs(events, self->index);
    /* The spare slots keep two threads' block pointers out of one cache line. */
    trace pairs = {
        .events = events, .event_count = EVENTS_PER_PASS, .slot_count = 32, .stream_count = 1};
    pass run;
    TRY(pass_init(&run, &pairs, bench->subject.calls, &bench->streams[self->index], &self->why));
    sluice_status status = run_until(self, &run, self->timed_from);
    if (status == SLUICE_OK)
        status = run_until(self, &run, self->timed_from + TIMED_NS);
    pass_destroy(&run);
    return status;
}

static void *lane_main(void *argument) {
    lane *self = argument;
    self->status = run_lane(self);
    return NULL;
}

static sluice_status run_lanes(const rig *bench, lane *lanes, size_t count, failure *why) {
    uint64_t timed_from = clock_now() + WARM_UP_NS;
    size_t started = 0;
    for (; started < count; started++) {
        lanes[started] = (lane){.bench = bench, .index = started, .timed_from = timed_from};
        if (pthread_create(&lanes[started].thread, NULL, lane_main, &lanes[started]) != 0)
            break;
    }
    for (size_t i = 0; i < started; i++)
        pthread_join(lanes[i].thread, NULL);
    if (started < count)
        return FAIL(why, SLUICE_OUT_OF_HOST_MEMORY, "cannot start %zu threads", count);
    return SLUICE_OK;
}

static sluice_status print_total(const lane *lanes, size_t count, failure *why) {
    uint64_t pairs = 0;
    uint64_t began = UINT64_MAX;
    uint64_t ended = 0;
    for (size_t i = 0; i < count; i++) {
        if (lanes[i].status != SLUICE_OK)
            return FAIL(why, lanes[i].status, "%s", lanes[i].why.message);
        pairs += lanes[i].pairs;
        began = min_u64(began, lanes[i].began);
        ended = max_u64(ended, lanes[i].ended);
    }
    print_figure("pairs", pairs);
    print_figure("ns", ended - began);
    return SLUICE_OK;
}

sluice_status measure_pairs(rig *bench, uint64_t threads, failure *why) {
    TRY(check_count(threads, MAX_THREADS, "threads", why));
    TRY(rig_make_streams(bench, threads, why));
    TRY(rig_prepare(bench, why));
    TRY(rig_start(bench, 0, why));
    lane *lanes = calloc(threads, sizeof *lanes);
    if (!lanes)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = run_lanes(bench, lanes, threads, why);
    if (status == SLUICE_OK)
        status = print_total(lanes, threads, why);
    free(lanes);
    return status;
}
