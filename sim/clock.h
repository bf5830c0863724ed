/* Sparse vector clocks: which work is ordered before a stream's next work, or before an event.
 *
 * The host's clock is the `seen` of every timeline. All later work inherits it, so no other clock
 * repeats it. A hold is a timeline too, so a clock also tells whether its work has finished. */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include "support.h"

/* The work of one stream, numbered from 1. It outlives the stream while anything refers to it. */
typedef struct Timeline {
    uint64_t id;
    uint64_t issued, seen;
    size_t references;
    size_t accesses; /* How many records of accesses name it. With none, order is moot. */
    bool holding;    /* It stands for a hold that has not been let go. */
} Timeline;

typedef struct Mark {
    Timeline *timeline;
    uint64_t tick;
} Mark;

/* Zero is the empty clock. */
typedef struct Clock {
    Mark *marks; /* Ordered by timeline id. */
    size_t count, capacity;
} Clock;

Timeline *timeline_create(void);
void timeline_release(Timeline *timeline);

static inline bool host_has_seen(Mark mark) {
    return mark.tick <= mark.timeline->seen;
}

/* Adds the timeline's next tick to the clock, and returns it. */
Mark clock_tick(Clock *clock, Timeline *timeline);
void clock_merge(Clock *into, const Clock *from);
void clock_merge_holds(Clock *into, const Clock *from);
bool clock_covers(const Clock *clock, Mark mark);
/* A hold that keeps the clock's work from finishing, or NULL. */
Timeline *clock_hold(const Clock *clock);
void clock_show_host(const Clock *clock);
void clock_clear(Clock *clock);

#endif
