#include "replay/trace.h"

#include "base/size.h"
#include "replay/index_map.h"
#include "replay/progress.h"
#include "replay/rmm_log.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NULL_SLOT = 0, /* shared by the empty blocks that were logged with a null pointer */
    FIRST_CAPACITY = 1024,
    ROWS_PER_UPDATE = 65536
};

typedef struct builder {
    trace *result;
    csv *table;
    index_map live;       /* a pointer to the event that allocated it */
    index_map streams;    /* a label to its number */
    uint32_t *idle_slots; /* a stack, so that few slots are in use and stay in the cache */
    size_t idle_count;
    size_t capacity; /* of events, lines and idle_slots */
    uint64_t in_use;
} builder;

static sluice_status make_room(builder *build, failure *why) {
    trace *result = build->result;
    if (result->event_count < build->capacity)
        return SLUICE_OK;
    size_t capacity = build->capacity ? 2 * build->capacity : FIRST_CAPACITY;
    trace_event *events = realloc(result->events, capacity * sizeof *events);
    if (events)
        result->events = events;
    uint32_t *lines = realloc(result->lines, capacity * sizeof *lines);
    if (lines)
        result->lines = lines;
    uint32_t *idle_slots = realloc(build->idle_slots, capacity * sizeof *idle_slots);
    if (idle_slots)
        build->idle_slots = idle_slots;
    if (!events || !lines || !idle_slots)
        return FAIL_HOST_MEMORY(why);
    build->capacity = capacity;
    return SLUICE_OK;
}

static sluice_status number_stream(builder *build, uint64_t label, uint16_t *number, failure *why) {
    const index_entry *known = index_map_find(&build->streams, label);
    *number = (uint16_t)(known ? known->index : build->streams.count);
    if (known)
        return SLUICE_OK;
    if (build->streams.count == TRACE_MAX_STREAMS)
        return CSV_FAIL(build->table, why, "more streams than the limit of %d", TRACE_MAX_STREAMS);
    return index_map_add(&build->streams, label, *number) ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}

static sluice_status append(builder *build, trace_event event, uint64_t stream, failure *why) {
    trace *result = build->result;
    TRY(number_stream(build, stream, &event.stream, why));
    result->events[result->event_count] = event;
    result->lines[result->event_count++] = build->table->line;
    return SLUICE_OK;
}

static sluice_status add_allocation(builder *build, const rmm_row *row, failure *why) {
    trace *result = build->result;
    if (row->pointer == 0)
        return append(build, (trace_event){.slot = NULL_SLOT}, row->stream, why);
    const index_entry *earlier = index_map_find(&build->live, row->pointer);
    if (earlier)
        return CSV_FAIL(build->table, why,
                        "0x%" PRIx64 " is allocated again, but is still live from line %" PRIu32
                        "; rows are missing, repeated or out of order",
                        row->pointer, result->lines[earlier->index]);
    if (__builtin_add_overflow(build->in_use, row->size, &build->in_use))
        return CSV_FAIL(build->table, why, "%s", "the sum of live sizes does not fit in 64 bits");
    result->peak_in_use = max_u64(result->peak_in_use, build->in_use);
    if (!index_map_add(&build->live, row->pointer, (uint32_t)result->event_count))
        return FAIL_HOST_MEMORY(why);
    uint32_t slot = build->idle_count > 0 ? build->idle_slots[--build->idle_count]
                                          : (uint32_t)result->slot_count++;
    return append(build, (trace_event){.size = row->size, .slot = slot}, row->stream, why);
}

static sluice_status add_free(builder *build, const rmm_row *row, failure *why) {
    if (row->pointer == 0)
        return append(build, (trace_event){.slot = NULL_SLOT, .is_free = true}, row->stream, why);
    index_entry *allocation = index_map_find(&build->live, row->pointer);
    if (!allocation) {
        build->result->unknown_frees++;
        return SLUICE_OK;
    }
    trace_event event = build->result->events[allocation->index];
    event.is_free = true;
    index_map_remove(&build->live, allocation);
    build->idle_slots[build->idle_count++] = event.slot;
    build->in_use -= event.size;
    return append(build, event, row->stream, why);
}

static sluice_status add_row(builder *build, const rmm_row *row, failure *why) {
    TRY(make_room(build, why));
    if (row->action == RMM_FREE)
        return add_free(build, row, why);
    if (row->action == RMM_ALLOCATE && (row->pointer != 0 || row->size == 0))
        return add_allocation(build, row, why);
    build->result->failed_allocations++;
    return SLUICE_OK;
}

static sluice_status add_rows(builder *build, failure *why) {
    rmm_header header;
    TRY(rmm_read_header(build->table, &header, why));
    for (size_t rows = 0;; rows++) {
        rmm_row row;
        TRY(rmm_read_row(build->table, &header, &row, why));
        if (row.action == RMM_END)
            return SLUICE_OK;
        TRY(add_row(build, &row, why));
        if (rows % ROWS_PER_UPDATE == 0)
            progress_update(rows, 0);
    }
}

sluice_status trace_read(trace *result, const char *path, failure *why) {
    *result = (trace){.slot_count = NULL_SLOT + 1};
    builder build = {.result = result};
    TRY(csv_open(&build.table, path, why));
    sluice_status status = add_rows(&build, why);
    result->stream_count = build.streams.count;
    result->live_at_end = build.live.count;
    csv_close(build.table);
    index_map_destroy(&build.live);
    index_map_destroy(&build.streams);
    free(build.idle_slots);
    if (status != SLUICE_OK)
        trace_destroy(result);
    return status;
}

void trace_destroy(trace *result) {
    free(result->events);
    free(result->lines);
    *result = (trace){0};
}
