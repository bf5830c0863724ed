#include "replay/pass.h"

#include "base/clock.h"
#include "replay/progress.h"

#include <stdlib.h>

/* The clock stops between stretches, so that showing progress is not timed. */
enum { STRETCH_EVENTS = 4096 };

sluice_status pass_init(pass *run, const trace *recorded, pass_allocator allocator,
                        const sluice_stream *streams, failure *why) {
    *run = (pass){.recorded = recorded, .allocator = allocator, .streams = streams};
    run->blocks = (void **)calloc(recorded->slot_count, sizeof *run->blocks);
    return run->blocks ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}

void pass_destroy(pass *run) {
    free((void *)run->blocks);
    run->blocks = NULL;
}

static int run_stretch(pass *run, size_t count) {
    const pass_allocator allocator = run->allocator;
    const sluice_stream *streams = run->streams;
    void **blocks = run->blocks;
    const pass_hook before_event = run->before_event;
    const trace_event *first = run->recorded->events;
    const trace_event *event = first + run->events_done;
    int error = 0;
    for (const trace_event *end = event + count; event != end; event++) {
        void **block = &blocks[event->slot];
        sluice_stream stream = streams[event->stream];
        error = before_event ? before_event(run->hook_context, (size_t)(event - first)) : 0;
        if (__builtin_expect(error != 0, 0))
            break;
        error = event->is_free ? allocator.free(allocator.context, *block, stream)
                               : allocator.alloc(allocator.context, block, event->size, stream);
        if (__builtin_expect(error != 0, 0))
            break;
    }
    run->events_done = (size_t)(event - first);
    return error;
}

pass_result pass_run(pass *run) {
    run->events_done = 0;
    return pass_run_to(run, run->recorded->event_count);
}

pass_result pass_run_to(pass *run, size_t end) {
    pass_result result = {0};
    while (run->events_done < end && result.error == 0) {
        size_t left = end - run->events_done;
        uint64_t start = clock_now();
        result.error = run_stretch(run, left < STRETCH_EVENTS ? left : STRETCH_EVENTS);
        result.ns += clock_now() - start;
        progress_update(run->events_done, run->recorded->event_count);
    }
    result.events_done = run->events_done;
    return result;
}

/* Walking backward meets each slot's last event first, so the timed loop need not clear slots. */
int pass_free_live(pass *run) {
    int first_error = 0;
    while (run->events_done > 0) {
        const trace_event *event = &run->recorded->events[--run->events_done];
        void *block = run->blocks[event->slot];
        run->blocks[event->slot] = NULL;
        if (event->is_free || !block)
            continue;
        int error = run->allocator.free(run->allocator.context, block, run->streams[event->stream]);
        if (first_error == 0)
            first_error = error;
    }
    return first_error;
}

static int compare_u64(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

uint64_t median_u64(uint64_t *values, size_t count) {
    qsort(values, count, sizeof *values, compare_u64);
    return values[count / 2];
}
