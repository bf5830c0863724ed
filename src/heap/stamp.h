/* A stamp names a point in one stream's work: the number of the stream's timeline, and an epoch.
 * Of two stamps of one timeline the larger is the later, and finishes last. 0 is no work at all. */
#ifndef SLUICE_HEAP_STAMP_H
#define SLUICE_HEAP_STAMP_H

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t stamp;

enum { MAX_TIMELINES = 4096 }; /* numbered from 1 */

/* What a stamp grows by from one epoch to the next. */
#define ONE_EPOCH ((stamp)MAX_TIMELINES)

static inline unsigned stamp_timeline(stamp point) {
    return (unsigned)(point % MAX_TIMELINES);
}

/* The stamps of a block that is used on several streams. The pieces of a split block share one. */
typedef struct stamp_set {
    uint32_t references;
    uint32_t count, capacity;
    bool vacated; /* the addresses wait to be unmapped, so they serve no stream at all till then */
    stamp stamps[];
} stamp_set;

/* Makes room for `more` stamps in an unshared set, or makes the set if *set is NULL. */
bool stamp_set_reserve(stamp_set **set, uint32_t more);

/* Keeps one stamp a timeline, the later. Room must have been reserved. */
void stamp_set_add(stamp_set *set, stamp point);

/* Both of those. False if host memory ran out. */
bool stamp_set_insert(stamp_set **set, stamp point);

/* The same for each stamp of `more`, which may be NULL. */
bool stamp_set_insert_all(stamp_set **set, const stamp_set *more);

void stamp_set_release(stamp_set *set);

#endif
