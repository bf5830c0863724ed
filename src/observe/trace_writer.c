#include "observe/trace_writer.h"

#include "base/clock.h"
#include "base/map.h"
#include "observe/trace_queue.h"
#include "pool/account.h"
#include "process/process.h"

#include <stdlib.h>
#include <string.h>

enum { BUFFER_SIZE = 256 * 1024, EVENTS_PER_RELEASE = 1024 };

/* A block that is live in the trace. A free names only its pointer, and the writer looks up the
 * rest, so that the caller need not. */
typedef struct traced_block {
    uint64_t address; /* its key in a map */
    uint64_t size, stream;
    tag_cell *tag; /* in the map, it has a reference */
    recorded_streams *recorded;
    unsigned device;
} traced_block;

/* What is left of a queue in this round. */
typedef struct source {
    trace_queue *queue;
    uint64_t next, end;
} source;

struct trace_writer {
    trace_file *file;
    uint64_t started, latest;
    map live; /* of traced_block */
    ARRAY(source) sources;
    row_memory last_row;
    size_t used;
    char buffer[BUFFER_SIZE];
};

trace_writer *trace_writer_create(trace_file *file, uint64_t started) {
    trace_writer *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->file = file;
    self->started = self->latest = started;
    return self;
}

static void release(const traced_block *gone) {
    tag_cell_release(gone->tag);
    if (gone->recorded)
        free(gone->recorded);
}

void trace_writer_destroy(trace_writer *self) {
    const traced_block *each = NULL;
    for (size_t place = 0; (each = map_next(&self->live, &place)); place++)
        release(each);
    map_destroy(&self->live);
    free(self->sources.items);
    free(self);
}

static sluice_status fail_for_host_memory(const trace_writer *self, failure *why) {
    return FAIL(why, SLUICE_OUT_OF_HOST_MEMORY, "the trace %s ends early: out of host memory",
                text_quote(self->file->path).text);
}

static sluice_status empty_buffer(trace_writer *self, failure *why) {
    size_t length = self->used;
    self->used = 0;
    return length ? trace_file_write(self->file, self->buffer, length, why) : SLUICE_OK;
}

static inline sluice_status write_row(trace_writer *self, uint32_t thread, row_action action,
                                      const traced_block *subject, failure *why) {
    trace_row row = {.thread = thread,
                     .time = self->latest - self->started,
                     .action = action,
                     .address = subject->address,
                     .size = subject->size,
                     .stream = subject->stream,
                     .device = subject->device,
                     .tag = subject->tag,
                     .recorded = subject->recorded};
    char *end = trace_row_write(self->buffer + self->used, &row, &self->last_row);
    self->used = (size_t)(end - self->buffer);
    return self->used > BUFFER_SIZE - LONGEST_ROW ? empty_buffer(self, why) : SLUICE_OK;
}

static sluice_status write_free(trace_writer *self, uint32_t thread, traced_block *freed,
                                failure *why) {
    TRY(write_row(self, thread, ACTION_FREE, freed, why));
    release(freed);
    map_remove(&self->live, freed);
    return SLUICE_OK;
}

static sluice_status write_allocation(trace_writer *self, uint32_t thread, traced_block added,
                                      failure *why) {
    traced_block *earlier = map_find(&self->live, added.address);
    if (UNLIKELY(earlier)) /* it went with no call, as in a reset of the context */
        TRY(write_free(self, 0, earlier, why));
    if (UNLIKELY(!map_put(&self->live, &added, sizeof added)))
        return fail_for_host_memory(self, why);
    tag_cell_share(added.tag);
    return write_row(self, thread, ACTION_ALLOCATE, &added, why);
}

static sluice_status write_listed_blocks(trace_writer *self, const range_list *list, int device,
                                         tag_cell **cells, failure *why) {
    for (size_t i = 0; i < list->ranges.count; i++) {
        const range *each = &list->ranges.items[i];
        if (!range_is_block(each))
            continue;
        const char *name = range_list_tag(list, each->account);
        if (name && !cells[each->account])
            cells[each->account] = tag_cell_create(name);
        if (name && !cells[each->account])
            return fail_for_host_memory(self, why);
        traced_block live = {each->start, each->requested, (uintptr_t)each->stream,
                             cells[each->account], .device = (unsigned)device};
        TRY(write_allocation(self, 0, live, why));
    }
    return SLUICE_OK;
}

static sluice_status write_live_blocks(trace_writer *self, pool *the_pool,
                                       range_lister *list_ranges, failure *why) {
    range_list list = {0};
    tag_cell *cells[MAX_ACCOUNTS] = {0};
    sluice_status status = list_ranges(the_pool, &list, why);
    if (status == SLUICE_OK)
        status = write_listed_blocks(self, &list, pool_card(the_pool)->ordinal, cells, why);
    for (size_t number = 0; number < list.tags.count; number++)
        tag_cell_release(cells[number]);
    range_list_discard(&list);
    return status;
}

sluice_status trace_writer_begin(trace_writer *self, range_lister *list_ranges, failure *why) {
    self->used = (size_t)(stpcpy(self->buffer, TRACE_HEADER) - self->buffer);
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++)
        TRY(write_live_blocks(self, each, list_ranges, why));
    return SLUICE_OK;
}

static bool change_tag(trace_queue *queue, char *name) {
    tag_cell_release(queue->tag);
    queue->tag = tag_cell_create(name);
    bool has_memory = queue->tag || !*name;
    free(name);
    return has_memory;
}

/* False if host memory ran out. Streams beyond MAX_RECORDED_STREAMS are left out. */
static bool record_stream(traced_block *self, uint64_t stream) {
    size_t count = self->recorded ? self->recorded->count : 0;
    for (size_t i = 0; i < count; i++) {
        if (self->recorded->streams[i] == stream)
            return true;
    }
    if (count == MAX_RECORDED_STREAMS)
        return true;
    recorded_streams *longer =
        realloc(self->recorded, sizeof *longer + (count + 1) * sizeof stream);
    if (!longer)
        return false;
    longer->streams[count] = stream;
    longer->count = count + 1;
    self->recorded = longer;
    return true;
}

/* A free of what is not live is left out: that call fails. */
static sluice_status write_event(trace_writer *self, trace_queue *queue, const trace_event *event,
                                 failure *why) {
    if (UNLIKELY(event->new_tag) && !change_tag(queue, event->new_tag))
        return fail_for_host_memory(self, why);
    if (UNLIKELY(event->time < self->started))
        return SLUICE_OK;
    self->latest = max_u64(self->latest, event->time);
    traced_block subject = {event->address, event->size, event->stream, queue->tag,
                            .device = (unsigned)event->device};
    if (event->kind == EVENT_ALLOCATE)
        return write_allocation(self, event->thread, subject, why);
    if (event->kind == EVENT_FAILURE)
        return write_row(self, event->thread, ACTION_FAILURE, &subject, why);
    traced_block *live = map_find(&self->live, event->address);
    if (!live)
        return SLUICE_OK;
    if (event->kind == EVENT_RECORD)
        return record_stream(live, event->stream) ? SLUICE_OK : fail_for_host_memory(self, why);
    live->stream = event->stream;
    return write_free(self, event->thread, live, why);
}

static const trace_event *head_of(const source *from) {
    return &from->queue->events[from->next % QUEUE_CAPACITY];
}

/* Lower comes first among events that a coarse clock has given one time. One that cannot happen yet
 * must be waiting for another, and a stream is recorded before its block is freed. */
static int rank_in_tie(const trace_writer *self, const trace_event *event) {
    bool is_live = map_find(&self->live, event->address) != NULL;
    if (event->kind != EVENT_FAILURE && is_live == (event->kind == EVENT_ALLOCATE))
        return 2;
    return event->kind == EVENT_FREE;
}

static source *earliest_source(const trace_writer *self) {
    source *earliest = self->sources.items;
    for (source *each = earliest + 1; each < self->sources.items + self->sources.count; each++) {
        const trace_event *best = head_of(earliest);
        const trace_event *event = head_of(each);
        if (event->time < best->time ||
            (event->time == best->time && rank_in_tie(self, event) < rank_in_tie(self, best)))
            earliest = each;
    }
    return earliest;
}

/* Whatever an event from before `horizon` depends on is sure to be in its queue by now. */
static bool gather_sources(trace_writer *self, uint64_t horizon) {
    self->sources.count = 0;
    for (trace_queue *each = trace_first_queue(); each; each = each->next) {
        source found = {each, atomic_load(&each->taken), atomic_load(&each->added)};
        while (found.end > found.next &&
               each->events[(found.end - 1) % QUEUE_CAPACITY].time >= horizon)
            found.end--;
        if (found.end == found.next)
            continue;
        if (!ARRAY_RESERVE(&self->sources, 1))
            return false;
        self->sources.items[self->sources.count++] = found;
    }
    return true;
}

/* A row is a dozen small functions; `flatten` makes it one. */
__attribute__((flatten)) static sluice_status merge_sources(trace_writer *self, failure *why) {
    sluice_status status = SLUICE_OK;
    while (self->sources.count && status == SLUICE_OK) {
        source *from = earliest_source(self);
        __builtin_prefetch(&from->queue->events[(from->next + 16) % QUEUE_CAPACITY]);
        status = write_event(self, from->queue, head_of(from), why);
        if (++from->next % EVENTS_PER_RELEASE == 0 || from->next == from->end)
            atomic_store_explicit(&from->queue->taken, from->next, memory_order_release);
        if (from->next == from->end)
            *from = self->sources.items[--self->sources.count];
    }
    for (size_t i = 0; i < self->sources.count; i++)
        atomic_store(&self->sources.items[i].queue->taken, self->sources.items[i].next);
    return status;
}

/* A time later than that of every call so far, and not in the future. */
static uint64_t next_tick(void) {
    uint64_t tick = clock_now() + 1;
    while (clock_now() < tick) {
    }
    return tick;
}

sluice_status trace_writer_catch_up(trace_writer *self, failure *why) {
    if (!gather_sources(self, next_tick()) || trace_lost_an_event())
        return fail_for_host_memory(self, why);
    TRY(merge_sources(self, why));
    return empty_buffer(self, why);
}
