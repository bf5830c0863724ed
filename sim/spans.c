#include "spans.h"

#include "support.h"

static uint64_t priority(const Span *span) {
    return scramble((uintptr_t)span);
}

static Span **toward(Span *from, const Span *target) {
    return target->start < from->start ? &from->left : &from->right;
}

void spans_insert(Spans *spans, Span *span) {
    Span **link = &spans->root;
    while (*link && priority(*link) > priority(span))
        link = toward(*link, span);

    Span *rest = *link;
    Span **below = &span->left;
    Span **above = &span->right;
    while (rest) {
        if (rest->start < span->start) {
            *below = rest;
            below = &rest->right;
            rest = rest->right;
        } else {
            *above = rest;
            above = &rest->left;
            rest = rest->left;
        }
    }
    *below = *above = NULL;
    *link = span;
}

void spans_remove(Spans *spans, Span *span) {
    Span **link = &spans->root;
    while (*link != span)
        link = toward(*link, span);

    Span *below = span->left;
    Span *above = span->right;
    while (below && above) {
        if (priority(below) > priority(above)) {
            *link = below;
            link = &below->right;
            below = below->right;
        } else {
            *link = above;
            link = &above->left;
            above = above->left;
        }
    }
    *link = below ? below : above;
}

void *spans_first(const Spans *spans, uint64_t start, uint64_t end) {
    Span *found = NULL;
    for (Span *span = spans->root; span;) {
        if (span->end > start) {
            found = span;
            span = span->left;
        } else {
            span = span->right;
        }
    }
    return found && found->start < end && start < end ? found : NULL;
}
