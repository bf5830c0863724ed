#include "report/placement.h"

#include "replay/library.h"

#include <stdlib.h>
#include <string.h>

typedef struct watch {
    const study *studied;
    placement *placed;
    size_t stops[SCALES * COLUMNS];
    bool lacks_memory;
} watch;

/* Only a tag with a series of its own matters to the picture; any other stands for the rest. */
static uint32_t tag_for_picture(const study *studied, const char *name) {
    for (unsigned series = 0; name && series < studied->series_count; series++) {
        const uint32_t tag = studied->series_tags[series];
        if (tag > 0 && strcmp(trace_tag_name(studied->recorded, tag), name) == 0)
            return tag;
    }
    return name ? studied->series_tags[SERIES - 1] : 0;
}

static void keep(watch *self, held_range range) {
    range_list *ranges = &self->placed->ranges;
    if (!ARRAY_RESERVE(ranges, 1))
        self->lacks_memory = true;
    else if (range.size > 0)
        ranges->items[ranges->count++] = range;
}

/* What a block was rounded up by is trapped too. */
static void keep_range(const sluice_range *range, void *context) {
    watch *self = context;
    const bool is_live = range->state == SLUICE_RANGE_LIVE;
    if (is_live)
        keep(self, (held_range){range->requested, tag_for_picture(self->studied, range->tag),
                                SLUICE_RANGE_LIVE});
    keep(self, (held_range){.size = range->length - range->requested,
                            .state = is_live ? SLUICE_RANGE_TRAPPED : range->state});
}

static sluice_status look_at_column(void *context, size_t stop, failure *why) {
    watch *self = context;
    placement *placed = self->placed;
    sluice_stats stats = {.size = offsetof(sluice_stats, trapped)}; /* which needs no walk */
    TRY(from_sluice(sluice_get_stats(0, &stats), why));
    for (scale across = 0; across < SCALES; across++) {
        held_line *line = &placed->lines[across];
        const column *columns = self->studied->columns[across];
        while (line->columns_reached < COLUMNS &&
               columns[line->columns_reached].events_done == self->stops[stop])
            line->held[line->columns_reached++] = stats.held;
    }
    if (placed->ranges.count > 0 || self->stops[stop] != self->studied->peak_events_done)
        return SLUICE_OK;
    TRY(from_sluice(sluice_list_ranges(0, keep_range, self), why));
    return self->lacks_memory ? FAIL_HOST_MEMORY(why) : SLUICE_OK;
}

static int compare_stops(const void *left, const void *right) {
    const size_t a = *(const size_t *)left;
    const size_t b = *(const size_t *)right;
    return (a > b) - (a < b);
}

sluice_status place_by_replay(const study *studied, placement *placed, failure *why) {
    watch self = {.studied = studied, .placed = placed};
    const size_t stop_count = sizeof self.stops / sizeof *self.stops;
    for (size_t i = 0; i < stop_count; i++)
        self.stops[i] = studied->columns[i / COLUMNS][i % COLUMNS].events_done;
    qsort(self.stops, stop_count, sizeof *self.stops, compare_stops);
    const measure_plan plan = {.recorded = studied->recorded,
                               .driver = "sim",
                               .watcher = {self.stops, stop_count, look_at_column, &self}};
    return measure(&plan, &placed->measured, why);
}

uint64_t bytes_in_state(const range_list *ranges, sluice_range_state state) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < ranges->count; i++)
        bytes += ranges->items[i].state == (uint32_t)state ? ranges->items[i].size : 0;
    return bytes;
}

uint64_t bytes_held(const range_list *ranges) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < ranges->count; i++)
        bytes += ranges->items[i].state == SLUICE_RANGE_PAUSED ? 0 : ranges->items[i].size;
    return bytes;
}
