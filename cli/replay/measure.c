#include "replay/measure.h"

#include "base/clock.h"
#include "base/size.h"
#include "replay/library.h"
#include "replay/progress.h"
#include "replay/tagger.h"
#include "replay/verify.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE = 0, MAX_WARM_PASSES = 7 };

/* No further warm pass starts once they have taken this long. */
#define WARM_BUDGET_NS SECOND

typedef struct replayer {
    const measure_plan *plan;
    measurement *result;
    gpu card;
    pass run;
    verifier checker;
    tagger tags;
    size_t event;            /* under way; kept only for a trace with tags or recorded streams */
    size_t streams_recorded; /* in this pass */
    CUstream streams[TRACE_MAX_STREAMS];
    size_t streams_made;
    size_t streams_attached;
} replayer;

static int alloc_from_sluice(void *context, void **block, size_t size, sluice_stream stream) {
    (void)context;
    return (int)sluice_alloc(block, size, DEVICE, stream);
}

static int free_to_sluice(void *context, void *block, sluice_stream stream) {
    (void)context;
    return (int)sluice_free(block, stream);
}

const pass_allocator sluice_on_device_0 = {alloc_from_sluice, free_to_sluice, NULL};

static int record_and_free(void *context, void *block, sluice_stream stream) {
    replayer *self = context;
    const trace *recorded = self->plan->recorded;
    for (; self->streams_recorded < recorded->recorded_streams.count; self->streams_recorded++) {
        recorded_stream use = recorded->recorded_streams.items[self->streams_recorded];
        if (use.event != self->event)
            break;
        sluice_status status = sluice_record_stream(block, self->streams[use.stream]);
        if (status != SLUICE_OK)
            return (int)status;
    }
    return (int)sluice_free(block, stream);
}

static pass_allocator sluice_allocator(replayer *self) {
    return (pass_allocator){alloc_from_sluice, record_and_free, self};
}

static int before_event(void *context, size_t event) {
    replayer *self = context;
    self->event = event;
    if (event == 0)
        self->streams_recorded = 0;
    return (int)tagger_follow(&self->tags, event);
}

static sluice_status read_stats(sluice_stats *stats, failure *why) {
    stats->size = sizeof *stats;
    return from_sluice(sluice_get_stats(DEVICE, stats), why);
}

static const char *last_error(const replayer *self) {
    return self->checker.why.status != SLUICE_OK ? self->checker.why.message : sluice_last_error();
}

/* Goes on until `end` events are done, and adds to *ns. */
static sluice_status run_to(replayer *self, size_t end, uint64_t *ns, shortfall *miss,
                            failure *why) {
    pass_result outcome = pass_run_to(&self->run, end);
    *ns += outcome.ns;
    if (outcome.error == SLUICE_OK)
        return SLUICE_OK;
    uint32_t line = self->plan->recorded->lines[outcome.events_done];
    if (outcome.error != SLUICE_OUT_OF_MEMORY)
        return FAIL(why, (sluice_status)outcome.error, "line %" PRIu32 ": %s", line,
                    last_error(self));
    miss->line = line;
    (void)fail_with_first_line(&miss->why, SLUICE_OUT_OF_MEMORY, last_error(self));
    return SLUICE_OK;
}

static sluice_status run_pass(replayer *self, const observer *watcher, uint64_t *ns,
                              shortfall *miss, failure *why) {
    *ns = 0;
    for (size_t stop = 0; stop < watcher->stop_count; stop++) {
        TRY(run_to(self, watcher->stops[stop], ns, miss, why));
        if (miss->line != 0)
            return SLUICE_OK;
        TRY(watcher->look(watcher->context, stop, why));
    }
    return run_to(self, self->plan->recorded->event_count, ns, miss, why);
}

static sluice_status free_live(replayer *self, failure *why) {
    int error = pass_free_live(&self->run);
    return error == 0 ? SLUICE_OK : FAIL(why, (sluice_status)error, "%s", last_error(self));
}

static sluice_status start_sluice(replayer *self, failure *why) {
    const char *backend = NULL;
    TRY(from_sluice(sluice_get_backend(DEVICE, &backend, NULL), why));
    snprintf(self->result->backend, sizeof self->result->backend, "%s", backend);
    for (; self->streams_attached < self->streams_made; self->streams_attached++)
        TRY(from_sluice(sluice_attach_stream(DEVICE, self->streams[self->streams_attached]), why));
    return SLUICE_OK;
}

static sluice_status run_first_pass(replayer *self, failure *why) {
    measurement *result = self->result;
    uint64_t free_before = 0;
    uint64_t free_after = 0;
    TRY(gpu_free_memory(&self->card, &free_before, why));
    TRY(start_sluice(self, why));
    TRY(run_pass(self, &self->plan->watcher, &result->first_pass_ns, &result->shortfall, why));
    TRY(read_stats(&result->stats, why));
    TRY(gpu_free_memory(&self->card, &free_after, why));
    result->free_memory_fall = excess(free_before, free_after);
    result->final_stats = result->stats;
    return free_live(self, why);
}

static sluice_status run_verified_first_pass(replayer *self, failure *why) {
    TRY(verifier_init(&self->checker, &self->card, sluice_allocator(self), why));
    self->run.allocator = verifier_allocator(&self->checker);
    TRY(run_first_pass(self, why));
    self->run.allocator = sluice_allocator(self);
    self->result->checked_words = self->checker.checked_words;
    return verifier_wrong_words(&self->checker, &self->result->wrong_words, why);
}

static sluice_status run_warm_pass(replayer *self, uint64_t *ns, uint64_t *calls, failure *why) {
    measurement *result = self->result;
    sluice_stats before;
    TRY(read_stats(&before, why));
    TRY(run_pass(self, &(observer){0}, ns, &result->warm_shortfall, why));
    TRY(read_stats(&result->final_stats, why));
    *calls = result->final_stats.driver_calls - before.driver_calls;
    return free_live(self, why);
}

static sluice_status run_warm_passes(replayer *self, failure *why) {
    measurement *result = self->result;
    uint64_t ns[MAX_WARM_PASSES];
    uint64_t calls[MAX_WARM_PASSES];
    size_t count = 0;
    for (uint64_t spent = 0; count < MAX_WARM_PASSES && spent < WARM_BUDGET_NS; count++) {
        progress_step("Warm pass %zu", count + 1);
        TRY(run_warm_pass(self, &ns[count], &calls[count], why));
        if (result->warm_shortfall.line != 0)
            break;
        spent += ns[count];
    }
    result->warm_passes = count;
    if (count > 0) {
        result->warm_pass_ns = median_u64(ns, count);
        result->warm_driver_calls = median_u64(calls, count);
    }
    return SLUICE_OK;
}

static sluice_status open_card(replayer *self, failure *why) {
    gpu *card = &self->card;
    TRY(gpu_open(card, self->plan->driver, why));
    memcpy(self->result->card_name, card->name, sizeof card->name);
    self->result->card_bytes = card->total_bytes;
    self->result->simulated = card->simulated;
    TRY(gpu_create_streams(card, self->streams, self->plan->recorded->stream_count, why));
    self->streams_made = self->plan->recorded->stream_count;
    return SLUICE_OK;
}

static sluice_status run_passes(replayer *self, failure *why) {
    const measure_plan *plan = self->plan;
    TRY(open_card(self, why));
    TRY(pass_init(&self->run, plan->recorded, sluice_allocator(self), self->streams, why));
    TRY(tagger_init(&self->tags, plan->recorded, why));
    if (plan->recorded->tag_count > 0 || plan->recorded->recorded_streams.count > 0) {
        self->run.before_event = before_event;
        self->run.hook_context = self;
    }
    sluice_expect_oom(1);
    TRY(plan->verify ? run_verified_first_pass(self, why) : run_first_pass(self, why));
    if (plan->warm_passes && self->result->shortfall.line == 0)
        return run_warm_passes(self, why);
    return SLUICE_OK;
}

sluice_status measure(const measure_plan *plan, measurement *result, failure *why) {
    *result = (measurement){0};
    replayer self = {.plan = plan, .result = result};
    sluice_status status = run_passes(&self, why);
    pass_free_live(&self.run);
    pass_destroy(&self.run);
    verifier_destroy(&self.checker);
    tagger_destroy(&self.tags);
    for (size_t i = 0; i < self.streams_attached; i++)
        sluice_detach_stream(DEVICE, self.streams[i]);
    gpu_destroy_streams(&self.card, self.streams, self.streams_made);
    return status;
}
