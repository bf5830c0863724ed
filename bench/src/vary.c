#include "vary.h"

#include "base/size.h"
#include "random.h"

#include <stdlib.h>

enum { SEED = 1, STEPS_EACH_WAY = 1 << 20 };

#define LARGEST_CHANGE 0.1

sluice_status vary_init(varied_trace *varied, const trace *original, failure *why) {
    *varied = (varied_trace){.original = original, .copy = *original, .random = SEED};
    varied->copy.events = calloc(original->event_count, sizeof *original->events);
    varied->sizes = calloc(original->slot_count, sizeof *varied->sizes);
    if (varied->copy.events && varied->sizes)
        return SLUICE_OK;
    vary_destroy(varied);
    return FAIL_HOST_MEMORY(why);
}

void vary_destroy(varied_trace *varied) {
    free(varied->copy.events);
    free(varied->sizes);
    *varied = (varied_trace){0};
}

static uint64_t changed(uint64_t size, uint64_t *random) {
    double steps = (double)random_below(random, (2 * STEPS_EACH_WAY) + 1) - STEPS_EACH_WAY;
    return size + (uint64_t)(int64_t)((double)size * LARGEST_CHANGE * steps / STEPS_EACH_WAY);
}

void vary_sizes(varied_trace *varied) {
    uint64_t in_use = 0;
    varied->copy.peak_in_use = 0;
    for (size_t i = 0; i < varied->copy.event_count; i++) {
        trace_event event = varied->original->events[i];
        if (!event.is_free)
            varied->sizes[event.slot] = changed(event.size, &varied->random);
        event.size = varied->sizes[event.slot];
        in_use = event.is_free ? in_use - event.size : in_use + event.size;
        varied->copy.peak_in_use = max_u64(varied->copy.peak_in_use, in_use);
        varied->copy.events[i] = event;
    }
}
