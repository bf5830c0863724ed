#include "work.h"

#include "checker.h"
#include "entry.h"
#include "mapping.h"
#include "schedule.h"

#include <stdlib.h>
#include <string.h>

typedef struct DeferredWork {
    Deferred deferred;
    Work work;
    unsigned char staged[]; /* Pageable memory is read during the call, as by the real driver. */
} DeferredWork;

/* The part of a range that lies in one mapping. */
typedef struct Piece {
    Contents *contents;
    uint64_t start, size;
} Piece;

/* Empty at an unmapped address, which only a tolerated violation can have left. */
static Piece piece_at(uint64_t address, uint64_t size) {
    Mapping *mapping = mapping_at(address);
    if (!mapping)
        return (Piece){0};
    return (Piece){&mapping->physical->contents, address - mapping->span.start,
                   smaller(size, mapping->span.end - address)};
}

static void fill(const Work *work) {
    Piece to;
    for (uint64_t done = 0; (to = piece_at(work->to + done, work->size - done)).size;
         done += to.size)
        contents_fill(to.contents, to.start, to.start + to.size, work->word);
}

static void copy(const Work *work) {
    Contents source = {.flat = (unsigned char *)(uintptr_t)work->from};
    Contents target = {.flat = (unsigned char *)(uintptr_t)work->to};
    for (uint64_t done = 0; done < work->size;) {
        uint64_t left = work->size - done;
        Piece from =
            work->from_pageable ? (Piece){&source, done, left} : piece_at(work->from + done, left);
        Piece to = work->to_pageable ? (Piece){&target, done, from.size}
                                     : piece_at(work->to + done, from.size);
        if (to.size == 0)
            return;
        contents_copy(to.contents, to.start, to.start + to.size, from.contents, from.start);
        done += to.size;
    }
}

static void count_wrong(const Work *work) {
    uint64_t wrong = 0;
    Piece from;
    for (uint64_t done = 0; (from = piece_at(work->from + done, work->size - done)).size;
         done += from.size)
        wrong +=
            contents_count_wrong(from.contents, from.start, from.start + from.size, work->word);
    uint64_t total = 0;
    Piece counter = piece_at(work->to, sizeof total);
    if (wrong == 0 || counter.size < sizeof total)
        return;
    unsigned char *bytes = (unsigned char *)&total;
    contents_read(counter.contents, counter.start, counter.start + sizeof total, bytes);
    total += wrong;
    contents_write(counter.contents, counter.start, counter.start + sizeof total, bytes);
}

static void run(const Work *work) {
    if (work->kind == WORK_FILL)
        fill(work);
    else if (work->kind == WORK_COPY)
        copy(work);
    else
        count_wrong(work);
}

static void run_and_free(Deferred *deferred) {
    run(&((DeferredWork *)deferred)->work);
    free(deferred);
}

static void defer(const Work *work, const Clock *clock) {
    DeferredWork *later = allocate(sizeof *later + (work->from_pageable ? work->size : 0));
    later->deferred.run_and_free = run_and_free;
    later->work = *work;
    if (work->from_pageable)
        later->work.from =
            (uintptr_t)memcpy(later->staged, (const void *)(uintptr_t)work->from, work->size);
    schedule_defer(&later->deferred, clock);
}

static CUresult check(const Work *work, const Clock *clock, Mark mark) {
    bool counts = work->kind == WORK_COUNT_WRONG;
    bool reads = work->kind != WORK_FILL && !work->from_pageable;
    Access from = {mark, ACCESS_READ, call_name(), work->from, reads ? work->size : 0};
    Access to = {mark, ACCESS_WRITE, call_name(), work->to, work->to_pageable ? 0 : work->size};
    if (counts)
        to = (Access){mark, ACCESS_ADD, call_name(), work->to, sizeof(uint64_t)};
    if (!check_reachable(&from, work->context) || !check_reachable(&to, work->context))
        return counts ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_INVALID_VALUE;
    check_order(&from, clock);
    check_order(&to, clock);
    return CUDA_SUCCESS;
}

CUresult work_start(const Work *work, Clock *clock, Timeline *timeline) {
    TRY(check(work, clock, clock_tick(clock, timeline)));
    if (clock_hold(clock))
        defer(work, clock);
    else
        run(work);
    return CUDA_SUCCESS;
}
