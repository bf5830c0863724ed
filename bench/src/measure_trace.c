/* The measurements that run a recorded trace. */
#include "measure.h"

#include "base/size.h"

enum { MAX_WARM_PASSES = 99 };

typedef struct pass_figures {
    uint64_t ns;
    uint64_t held; /* by the driver's count */
} pass_figures;

static sluice_status start_passes(rig *bench, pass *run, failure *why) {
    TRY(rig_prepare(bench, why));
    return pass_init(run, &bench->recorded, bench->subject.calls, bench->streams, why);
}

static sluice_status time_pass(rig *bench, pass *run, uint64_t free_at_start, pass_figures *figures,
                               failure *why) {
    pass_result result = pass_run(run);
    TRY(allocator_check(&bench->subject, result.error, why));
    uint64_t free_now = 0;
    TRY(GPU_CALL(&bench->card, why, cuCtxSynchronize, ()));
    TRY(gpu_free_memory(&bench->card, &free_now, why));
    *figures = (pass_figures){.ns = result.ns, .held = excess(free_at_start, free_now)};
    return allocator_check(&bench->subject, pass_free_live(run), why);
}

/* Zeros for the other allocators. */
static sluice_status read_counters(const rig *bench, sluice_stats *stats, failure *why) {
    *stats = (sluice_stats){.size = sizeof *stats};
    if (!bench->subject.is_sluice)
        return SLUICE_OK;
    return allocator_check(&bench->subject, (int)sluice_get_stats(0, stats), why);
}

static void print_counters(const sluice_stats *cold, const sluice_stats *end) {
    print_figure("own_held", cold->held);
    print_figure("own_peak_held", cold->peak_held);
    print_figure("cold_pages_moved", cold->pages_moved);
    print_figure("warm_pages_moved", end->pages_moved - cold->pages_moved);
    print_figure("warm_driver_calls", end->driver_calls - cold->driver_calls);
    print_figure("host_waits", end->host_waits);
}

static sluice_status time_warm_passes(rig *bench, pass *run, uint64_t free_at_start, size_t count,
                                      pass_figures *summary, failure *why) {
    uint64_t ns[MAX_WARM_PASSES];
    summary->held = 0;
    for (size_t i = 0; i < count; i++) {
        pass_figures warm = {0};
        TRY(time_pass(bench, run, free_at_start, &warm, why));
        ns[i] = warm.ns;
        summary->held = max_u64(summary->held, warm.held);
    }
    summary->ns = median_u64(ns, count);
    return SLUICE_OK;
}

static sluice_status replay(rig *bench, pass *run, uint64_t free_at_start, size_t warm_passes,
                            failure *why) {
    pass_figures cold = {0};
    pass_figures warm = {0};
    sluice_stats after_cold;
    sluice_stats at_end;
    TRY(time_pass(bench, run, free_at_start, &cold, why));
    TRY(read_counters(bench, &after_cold, why));
    TRY(time_warm_passes(bench, run, free_at_start, warm_passes, &warm, why));
    TRY(read_counters(bench, &at_end, why));

    print_figure("events", bench->recorded.event_count);
    print_figure("peak_in_use", bench->recorded.peak_in_use);
    print_figure("cold_held", cold.held);
    print_figure("cold_ns", cold.ns);
    print_figure("warm_passes", warm_passes);
    print_figure("warm_held", warm.held);
    print_figure("warm_ns", warm.ns);
    if (bench->subject.is_sluice)
        print_counters(&after_cold, &at_end);
    return SLUICE_OK;
}

sluice_status measure_replay(rig *bench, uint64_t warm_passes, failure *why) {
    TRY(check_count(warm_passes, MAX_WARM_PASSES, "warm passes", why));
    uint64_t free_at_start = 0;
    pass run;
    TRY(gpu_free_memory(&bench->card, &free_at_start, why));
    TRY(start_passes(bench, &run, why));
    sluice_status status = replay(bench, &run, free_at_start, warm_passes, why);
    pass_destroy(&run);
    return status;
}

static sluice_status try_pass(const rig *bench, pass *run, bool *fits, failure *why) {
    int error = pass_run(run).error;
    *fits = error == SLUICE_OK;
    if (error != SLUICE_OUT_OF_MEMORY)
        TRY(allocator_check(&bench->subject, error, why));
    return allocator_check(&bench->subject, pass_free_live(run), why);
}

sluice_status measure_trial(rig *bench, uint64_t thousandths, failure *why) {
    uint64_t peak = bench->recorded.peak_in_use;
    uint64_t wanted = 0;
    if (__builtin_mul_overflow(peak, thousandths, &wanted))
        return FAIL(why, SLUICE_OUT_OF_MEMORY, "the trial needs more memory than any card has");
    uint64_t left = 0;
    pass run;
    /* The ballast goes first: Sluice sizes its pages by what is free at its first use. */
    TRY(ballast_leave(&bench->load, &bench->card, wanted / 1000, &left, why));
    TRY(start_passes(bench, &run, why));
    bool fits = false;
    sluice_status status = try_pass(bench, &run, &fits, why);
    pass_destroy(&run);
    TRY(status);

    print_figure("fits", fits);
    print_figure("free", left);
    print_figure("peak_in_use", peak);
    return SLUICE_OK;
}
