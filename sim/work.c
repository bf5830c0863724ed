#include "work.h"

#include "checker.h"
#include "entry.h"
#include "mapping.h"
#include "pinned.h"
#include "schedule.h"

#include <stdlib.h>
#include <string.h>

typedef struct DeferredWork {
    Deferred deferred;
    Work work;
    unsigned char staged[]; /* Pageable memory is read during the call, as by the real driver. */
} DeferredWork;

/* Goes through the work's range, and returns the count of wrong words. It stops at an unmapped
 * address, which only a tolerated violation can have left. */
static uint64_t sweep(const Work *work) {
    uint64_t wrong = 0;
    const Mapping *mapping;
    for (uint64_t done = 0; done < work->size && (mapping = mapping_at(work->address + done));) {
        Contents *contents = &mapping->physical->contents;
        uint64_t start = work->address + done - mapping->span.start;
        uint64_t end = smaller(start + (work->size - done), mapping->physical->size);
        switch (work->kind) {
        case WORK_FILL:
            contents_fill(contents, start, end, work->word);
            break;
        case WORK_COPY_IN:
            contents_write(contents, start, end, work->from + done);
            break;
        case WORK_COPY_OUT:
            contents_read(contents, start, end, work->to + done);
            break;
        case WORK_COUNT_WRONG:
            wrong += contents_count_wrong(contents, start, end, work->word);
            break;
        }
        done += end - start;
    }
    return wrong;
}

static void run(const Work *work) {
    uint64_t wrong = sweep(work);
    if (wrong == 0)
        return;
    uint64_t total = 0;
    unsigned char *bytes = (unsigned char *)&total;
    sweep(&(Work){
        .kind = WORK_COPY_OUT, .address = work->counter, .size = sizeof total, .to = bytes});
    total += wrong;
    sweep(&(Work){
        .kind = WORK_COPY_IN, .address = work->counter, .size = sizeof total, .from = bytes});
}

static void run_and_free(Deferred *deferred) {
    run(&((DeferredWork *)deferred)->work);
    free(deferred);
}

static void defer(const Work *work, const Clock *clock) {
    bool stages = work->kind == WORK_COPY_IN && !is_pinned(work->from);
    DeferredWork *later = allocate(sizeof *later + (stages ? work->size : 0));
    later->deferred.run_and_free = run_and_free;
    later->work = *work;
    if (stages)
        later->work.from = memcpy(later->staged, work->from, work->size);
    schedule_defer(&later->deferred, clock);
}

static CUresult check(const Work *work, Stream *stream) {
    bool counts = work->kind == WORK_COUNT_WRONG;
    bool reads = counts || work->kind == WORK_COPY_OUT;
    Mark mark = clock_tick(&stream->clock, stream->timeline);
    Access range = {mark, reads ? ACCESS_READ : ACCESS_WRITE, call_name(), work->address,
                    work->size};
    Access counter = {mark, ACCESS_ADD, call_name(), work->counter, counts ? sizeof(uint64_t) : 0};
    if (!check_reachable(&range, stream->device) || !check_reachable(&counter, stream->device))
        return counts ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_INVALID_VALUE;
    check_order(&range, &stream->clock);
    check_order(&counter, &stream->clock);
    return CUDA_SUCCESS;
}

CUresult work_queue(const Work *work, Stream *stream) {
    TRY(stream_prepare(stream));
    if (stream->capture)
        return CUDA_SUCCESS;
    TRY(check(work, stream));
    if (clock_hold(&stream->clock))
        defer(work, &stream->clock);
    else
        run(work);
    return CUDA_SUCCESS;
}
