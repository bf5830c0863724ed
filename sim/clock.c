#include "clock.h"

#include <stdlib.h>
#include <string.h>

Timeline *timeline_create(void) {
    static uint64_t last_id;
    Timeline *timeline = allocate(sizeof *timeline);
    timeline->id = ++last_id;
    timeline->references = 1;
    return timeline;
}

void timeline_release(Timeline *timeline) {
    if (--timeline->references == 0)
        free(timeline);
}

/* Dropping the marks that no check can ask about is what keeps clocks short. */
static bool matters(Mark mark) {
    return mark.timeline->holding || (mark.timeline->accesses && !host_has_seen(mark));
}

static void prune(Clock *clock) {
    size_t kept = 0;
    for (size_t i = 0; i < clock->count; i++) {
        if (matters(clock->marks[i]))
            clock->marks[kept++] = clock->marks[i];
        else
            timeline_release(clock->marks[i].timeline);
    }
    clock->count = kept;
}

static size_t position(const Clock *clock, const Timeline *timeline) {
    size_t low = 0;
    size_t high = clock->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (clock->marks[middle].timeline->id < timeline->id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add(Clock *clock, Mark mark) {
    size_t at = position(clock, mark.timeline);
    if (at < clock->count && clock->marks[at].timeline == mark.timeline) {
        if (clock->marks[at].tick < mark.tick)
            clock->marks[at].tick = mark.tick;
        return;
    }
    clock->marks = make_room(clock->marks, clock->count, &clock->capacity, sizeof mark);
    memmove(clock->marks + at + 1, clock->marks + at, (clock->count - at) * sizeof mark);
    clock->marks[at] = mark;
    clock->count++;
    mark.timeline->references++;
}

Mark clock_tick(Clock *clock, Timeline *timeline) {
    Mark mark = {timeline, ++timeline->issued};
    prune(clock);
    add(clock, mark);
    return mark;
}

void clock_merge(Clock *into, const Clock *from) {
    prune(into);
    for (size_t i = 0; i < from->count; i++)
        if (matters(from->marks[i]))
            add(into, from->marks[i]);
}

void clock_merge_holds(Clock *into, const Clock *from) {
    for (size_t i = 0; i < from->count; i++)
        if (from->marks[i].timeline->holding)
            add(into, from->marks[i]);
}

bool clock_covers(const Clock *clock, Mark mark) {
    if (host_has_seen(mark))
        return true;
    size_t at = position(clock, mark.timeline);
    return at < clock->count && clock->marks[at].timeline == mark.timeline &&
           clock->marks[at].tick >= mark.tick;
}

Timeline *clock_hold(const Clock *clock) {
    for (size_t i = clock->count; i-- > 0;)
        if (clock->marks[i].timeline->holding)
            return clock->marks[i].timeline;
    return NULL;
}

void clock_show_host(const Clock *clock) {
    for (size_t i = 0; i < clock->count; i++)
        if (!host_has_seen(clock->marks[i]))
            clock->marks[i].timeline->seen = clock->marks[i].tick;
}

void clock_clear(Clock *clock) {
    for (size_t i = 0; i < clock->count; i++)
        timeline_release(clock->marks[i].timeline);
    free(clock->marks);
    *clock = (Clock){0};
}
