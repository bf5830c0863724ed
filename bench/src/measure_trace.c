/* The measurements that run a recorded trace. */
#include "measure.h"

#include "base/clock.h"
#include "base/size.h"
#include "vary.h"

enum { MAX_WARM_PASSES = 99, FEWEST_WARM_PASSES = 3 };

/* A slow allocator stops early: long passes vary little. */
#define ENOUGH_WARM_NS (250 * MILLISECOND)

typedef struct replay {
    rig *bench;
    pass run;
    uint64_t free_at_start;
    size_t most_passes;
    varied_trace *varied; /* NULL while sizes are as recorded */
} replay;

/* Of one pass, or of several: their median time, and the highest of the rest. */
typedef struct pass_figures {
    size_t passes;
    uint64_t ns;
    uint64_t held; /* by the driver's count */
    uint64_t peak_in_use;
    uint64_t pages_moved, driver_calls; /* in all; zeros but for Sluice */
} pass_figures;

/* Zeros for the other allocators. */
static sluice_status read_counters(const rig *bench, sluice_stats *stats, failure *why) {
    *stats = (sluice_stats){.size = sizeof *stats};
    if (!bench->subject.is_sluice)
        return SLUICE_OK;
    return allocator_check(&bench->subject, (int)sluice_get_stats(0, stats), why);
}

/* Leaves no block live, even if it fails. */
static sluice_status time_pass(replay *self, uint64_t *ns, pass_figures *highest, failure *why) {
    const rig *bench = self->bench;
    if (self->varied)
        vary_sizes(self->varied);
    pass_result result = pass_run(&self->run);
    sluice_status status = allocator_check(&bench->subject, result.error, why);
    uint64_t free_now = 0;
    TRY(GPU_CALL(&bench->card, why, cuCtxSynchronize, ()));
    TRY(gpu_free_memory(&bench->card, &free_now, why));
    TRY(allocator_check(&bench->subject, pass_free_live(&self->run), why));
    *ns = result.ns;
    highest->held = max_u64(highest->held, excess(self->free_at_start, free_now));
    highest->peak_in_use = max_u64(highest->peak_in_use, self->run.recorded->peak_in_use);
    return status;
}

static sluice_status time_passes(replay *self, size_t most, pass_figures *figures, failure *why) {
    uint64_t ns[MAX_WARM_PASSES] = {0};
    uint64_t spent = 0;
    sluice_stats before;
    sluice_stats after;
    *figures = (pass_figures){0};
    TRY(read_counters(self->bench, &before, why));
    do {
        TRY(time_pass(self, &ns[figures->passes], figures, why));
        spent += ns[figures->passes++];
    } while (figures->passes < most &&
             (figures->passes < FEWEST_WARM_PASSES || spent < ENOUGH_WARM_NS));
    TRY(read_counters(self->bench, &after, why));
    figures->ns = median_u64(ns, figures->passes);
    figures->pages_moved = after.pages_moved - before.pages_moved;
    figures->driver_calls = after.driver_calls - before.driver_calls;
    return SLUICE_OK;
}

static void print_warm(const replay *self, const pass_figures *warm) {
    if (self->bench->subject.is_sluice) {
        print_figure("warm_pages_moved", warm->pages_moved);
        print_figure("warm_driver_calls", warm->driver_calls);
    }
    print_figure("peak_in_use", warm->peak_in_use);
    print_figure("warm_passes", warm->passes);
    print_figure("warm_held", warm->held);
    print_figure("warm_ns", warm->ns);
    printf("\"events\": %zu", self->run.recorded->event_count);
}

static sluice_status replay_recorded(replay *self, uint64_t start_ns, failure *why) {
    pass_figures cold;
    pass_figures warm;
    sluice_stats after_cold;
    sluice_stats at_end;
    TRY(time_passes(self, 1, &cold, why));
    TRY(read_counters(self->bench, &after_cold, why));
    TRY(time_passes(self, self->most_passes, &warm, why));
    TRY(read_counters(self->bench, &at_end, why));

    print_figure("cold_held", cold.held);
    print_figure("cold_ns", start_ns + cold.ns);
    if (self->bench->subject.is_sluice) {
        print_figure("own_held", after_cold.held);
        print_figure("own_peak_held", after_cold.peak_held);
        print_figure("cold_pages_moved", cold.pages_moved);
        print_figure("host_waits", at_end.host_waits);
    }
    print_warm(self, &warm);
    printf(", ");
    return SLUICE_OK;
}

/* An allocator that runs out of memory here keeps its other figures, and "varied" is null. */
static sluice_status replay_varied(replay *self, failure *why) {
    varied_trace varied;
    TRY(vary_init(&varied, &self->bench->recorded, why));
    self->varied = &varied;
    self->run.recorded = &varied.copy;
    pass_figures warm;
    sluice_status status = time_passes(self, 1, &warm, why);
    if (status == SLUICE_OK)
        status = time_passes(self, self->most_passes, &warm, why);
    if (status == SLUICE_OK) {
        printf("\"varied\": {");
        print_warm(self, &warm);
        printf("}, ");
    } else if (status == SLUICE_OUT_OF_MEMORY) {
        printf("\"varied\": null, ");
        status = SLUICE_OK;
    }
    self->varied = NULL;
    self->run.recorded = &self->bench->recorded;
    vary_destroy(&varied);
    return status;
}

static sluice_status run_replay(rig *bench, uint64_t warm_passes, bool then_vary, failure *why) {
    TRY(check_count(warm_passes, MAX_WARM_PASSES, "warm passes", why));
    replay self = {.bench = bench, .most_passes = warm_passes};
    TRY(gpu_free_memory(&bench->card, &self.free_at_start, why));
    TRY(rig_prepare(bench, why));
    uint64_t began = clock_now();
    TRY(rig_start(bench, 0, why));
    uint64_t start_ns = clock_now() - began;
    TRY(pass_init(&self.run, &bench->recorded, bench->subject.calls, bench->streams, why));
    sluice_status status = replay_recorded(&self, start_ns, why);
    if (status == SLUICE_OK && then_vary)
        status = replay_varied(&self, why);
    pass_destroy(&self.run);
    return status;
}

sluice_status measure_replay(rig *bench, uint64_t warm_passes, failure *why) {
    return run_replay(bench, warm_passes, false, why);
}

sluice_status measure_varied(rig *bench, uint64_t warm_passes, failure *why) {
    return run_replay(bench, warm_passes, true, why);
}

static sluice_status try_pass(rig *bench, bool *fits, failure *why) {
    pass run;
    TRY(pass_init(&run, &bench->recorded, bench->subject.calls, bench->streams, why));
    int error = pass_run(&run).error;
    *fits = error == SLUICE_OK;
    if (*fits || error == SLUICE_OUT_OF_MEMORY)
        error = pass_free_live(&run);
    pass_destroy(&run);
    return allocator_check(&bench->subject, error, why);
}

sluice_status measure_trial(rig *bench, uint64_t thousandths, failure *why) {
    uint64_t peak = bench->recorded.peak_in_use;
    uint64_t wanted = 0;
    if (__builtin_mul_overflow(peak, thousandths, &wanted))
        return FAIL(why, SLUICE_OUT_OF_MEMORY, "the trial needs more memory than any card has");
    uint64_t left = 0;
    bool fits = false;
    /* The ballast goes first: Sluice sizes its pages by what is free at its first use. */
    TRY(ballast_leave(&bench->load, &bench->card, wanted / 1000, &left, why));
    TRY(rig_prepare(bench, why));
    TRY(rig_start(bench, left, why));
    TRY(try_pass(bench, &fits, why));

    print_figure("fits", fits);
    print_figure("free", left);
    print_figure("peak_in_use", peak);
    return SLUICE_OK;
}
