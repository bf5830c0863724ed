#include "history.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Bytes that share their accesses. */
typedef struct Stretch {
    Span span;
    Accesses accesses;
} Stretch;

static void append(Accesses *accesses, const Access *access) {
    accesses->items =
        make_room(accesses->items, accesses->count, &accesses->capacity, sizeof *access);
    accesses->items[accesses->count++] = *access;
    access->mark.timeline->references++;
    access->mark.timeline->accesses++;
}

static void forget(const Access *access) {
    access->mark.timeline->accesses--;
    timeline_release(access->mark.timeline);
}

void accesses_add(Accesses *accesses, const Access *access, const Clock *clock) {
    size_t kept = 0;
    for (size_t i = 0; i < accesses->count; i++) {
        const Access *old = &accesses->items[i];
        if (host_has_seen(old->mark) ||
            (old->kind == access->kind && clock_covers(clock, old->mark)))
            forget(old);
        else
            accesses->items[kept++] = *old;
    }
    accesses->count = kept;
    append(accesses, access);
}

const Access *accesses_unseen(const Accesses *accesses) {
    for (size_t i = 0; i < accesses->count; i++)
        if (!host_has_seen(accesses->items[i].mark))
            return &accesses->items[i];
    return NULL;
}

void accesses_clear(Accesses *accesses) {
    for (size_t i = 0; i < accesses->count; i++)
        forget(&accesses->items[i]);
    free(accesses->items);
    *accesses = (Accesses){0};
}

const Access *history_race(const History *history, uint64_t start, uint64_t end, AccessKind kind,
                           const Clock *clock) {
    const Stretch *stretch;
    for (; (stretch = spans_first(&history->stretches, start, end)); start = stretch->span.end) {
        for (size_t i = 0; i < stretch->accesses.count; i++) {
            const Access *old = &stretch->accesses.items[i];
            if ((kind == ACCESS_WRITE || kind != old->kind) && !clock_covers(clock, old->mark))
                return old;
        }
    }
    return NULL;
}

static Stretch *add_stretch(History *history, uint64_t start, uint64_t end) {
    Stretch *stretch = allocate(sizeof *stretch);
    stretch->span = (Span){.start = start, .end = end};
    spans_insert(&history->stretches, &stretch->span);
    return stretch;
}

static void cut_at(History *history, uint64_t offset) {
    Stretch *head = spans_at(&history->stretches, offset);
    if (!head || head->span.start == offset)
        return;
    uint64_t end = head->span.end;
    head->span.end = offset;
    Stretch *tail = add_stretch(history, offset, end);
    for (size_t i = 0; i < head->accesses.count; i++)
        append(&tail->accesses, &head->accesses.items[i]);
}

static void erase(History *history, uint64_t start, uint64_t end) {
    Stretch *stretch;
    while ((stretch = spans_first(&history->stretches, start, end))) {
        spans_remove(&history->stretches, &stretch->span);
        accesses_clear(&stretch->accesses);
        free(stretch);
    }
}

void history_add(History *history, uint64_t start, uint64_t end, const Access *access,
                 const Clock *clock) {
    cut_at(history, start);
    cut_at(history, end);
    /* Whatever must follow the earlier accesses must follow this write too. */
    if (access->kind == ACCESS_WRITE)
        erase(history, start, end);
    while (start < end) {
        Stretch *stretch = spans_first(&history->stretches, start, end);
        if (!stretch || stretch->span.start > start)
            stretch = add_stretch(history, start, stretch ? stretch->span.start : end);
        accesses_add(&stretch->accesses, access, clock);
        start = stretch->span.end;
    }
}

void history_clear(History *history) {
    erase(history, 0, UINT64_MAX);
}

AccessText access_describe(const Access *access) {
    static const char *const verbs[] = {"reading", "writing", "adding to"};
    AccessText result;
    (void)snprintf(result.text, sizeof result.text,
                   "%s (work %" PRIu64 " of stream id %" PRIu64 ", %s %" PRIu64
                   " bytes at %#" PRIx64 ")",
                   access->work, access->mark.tick, access->mark.timeline->id, verbs[access->kind],
                   access->size, access->address);
    return result;
}
