/* An ordered set of disjoint ranges, with every step in logarithmic time (a treap). */
#ifndef SIM_SPANS_H
#define SIM_SPANS_H

#include <stdint.h>

/* The first member of whatever the set holds. While in a set, `start` and `end` may change in
 * any way that keeps the spans disjoint and in order. */
typedef struct Span {
    uint64_t start, end;
    struct Span *left, *right;
} Span;

typedef struct Spans {
    Span *root;
} Spans;

void spans_insert(Spans *spans, Span *span);
void spans_remove(Spans *spans, Span *span);

/* The lowest span that overlaps [start, end), or NULL. */
void *spans_first(const Spans *spans, uint64_t start, uint64_t end);

static inline void *spans_at(const Spans *spans, uint64_t point) {
    return spans_first(spans, point, point + 1);
}

#endif
