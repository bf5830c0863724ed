#include "pool/settle.h"

#include "base/clock.h"
#include "base/log.h"
#include "pool/owner.h"
#include "pool/reservation.h"

#include <stdlib.h>

#define FIRST_NAP (10 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
#define LONG_WAIT (3 * SECOND)

bool drain_cache(pool *self, unsigned timeline_number, bool close) {
    cache *drained = cache_of(self, timeline_number);
    block_id list = drained ? cache_empty(drained, close) : 0;
    for (block_id id = list; id;) {
        block *item = block_at(&self->store, id);
        id = item->next_in_cache;
        index_unlink(&self->index, &self->store,
                     index_link(&self->index, &self->store, item->start));
        timeline_want(self->streams.timelines[timeline_number], item->stamp);
        heap_free(heap_of(self, item), item, item->stamp);
    }
    return list != 0;
}

bool drain_caches(pool *self, bool close) {
    bool any = false;
    for (unsigned number = 1; number <= self->streams.count; number++)
        any |= drain_cache(self, number, close);
    return any;
}

static bool is_finished(const void *known_streams, stamp point) {
    return streams_is_finished(known_streams, point);
}

sluice_status settle_pages(pool *self, failure *why) {
    owned_forget_dead_contexts(&self->streams);
    TRY(streams_fence_and_poll(&self->streams, why));
    collect_dead_graphs(self);
    return_empty_loans(self);
    TRY(pages_unmap_vacated(&self->pages, is_finished, &self->streams, why));
    return pages_release_spares(&self->pages, self->pages.budget.reserved, why);
}

/* A waiting block goes back to the bins once one stream at most is still at work on it. */
static void return_if_ready(pool *self, arena *home, block *waiting) {
    const stamp_set *set = waiting->stamps;
    unsigned unfinished = 0;
    /* Vacated addresses have no bytes to be finished, so they rejoin their stream's blocks. */
    stamp last_work = set->vacated ? set->stamps[0] : 0;
    for (uint32_t i = 0; i < set->count; i++) {
        stamp point = set->stamps[i];
        const timeline *line = streams_timeline_of(&self->streams, point);
        if (!point ||
            (point <= line->finished && (set->vacated || !stays_with_timeline(home, line))))
            continue;
        if (line->is_keeper)
            return;
        unfinished++;
        last_work = point;
    }
    if (unfinished <= (set->vacated ? 0U : 1U) &&
        heap_prepare(&home->heap, stamp_timeline(last_work)))
        heap_restamp(&home->heap, waiting, last_work);
}

static void return_waiting_blocks(pool *self, arena *home) {
    for (block_id id = home->heap.newest_waiting; id;) {
        block *waiting = block_at(&self->store, id);
        id = waiting->older;
        count_step();
        return_if_ready(self, home, waiting);
    }
}

void share_finished(pool *self, arena *home, unsigned except) {
    return_waiting_blocks(self, home);
    for (unsigned number = 1; number < home->heap.timeline_bound; number++) {
        const timeline *line = self->streams.timelines[number];
        if (number != except)
            heap_share(&home->heap, number, stays_with_timeline(home, line) ? 0 : line->finished);
    }
}

void share_never_used(heap *blocks, unsigned except) {
    for (unsigned number = 1; number < blocks->timeline_bound; number++) {
        if (number != except)
            heap_share(blocks, number, 0);
    }
}

/* The requester's own blocks stay as they are, so one stream's addresses never depend on timing. */
sluice_status settle_for(pool *self, const request *wanted, failure *why) {
    TRY(settle_pages(self, why));
    if (self->deterministic) {
        share_never_used(&wanted->arena->heap, wanted->timeline->number);
        return SLUICE_OK;
    }
    for (arena *each = self->arenas; each; each = each->next) {
        if (each != wanted->arena)
            return_waiting_blocks(self, each);
    }
    share_finished(self, wanted->arena, wanted->timeline->number);
    wanted->arena->uses_at_last_look = self->streams.uses;
    return SLUICE_OK;
}

static void set_host_waiters(pool *self, unsigned count) {
    self->host_waiters = count;
    for (arena *each = self->arenas; each; each = each->next)
        each->heap.keep_epochs_apart = count > 0;
}

void host_wait_nap(pool *self, host_wait *wait, const char *purpose) {
    if (!wait->nap) {
        wait->started = clock_now();
        set_host_waiters(self, self->host_waiters + 1);
    }
    wait->nap = min_u64(max_u64(2 * wait->nap, FIRST_NAP), LONGEST_NAP);
    lock_release(&self->lock);
    if (!wait->warned && clock_now() - wait->started > LONG_WAIT) {
        wait->warned = true;
        log_message(SLUICE_LOG_WARN,
                    "%s has waited %d seconds for work on device %d that still uses freed memory",
                    purpose, (int)(LONG_WAIT / SECOND), self->pages.card.ordinal);
    }
    clock_sleep_for_gpu(wait->nap);
    lock_acquire(&self->lock);
}

void host_wait_end(pool *self, const host_wait *wait) {
    if (wait->nap)
        set_host_waiters(self, self->host_waiters - 1);
}

sluice_status await_fences(const pool *self, bool all, awaited_fences *awaited, failure *why) {
    *awaited =
        (awaited_fences){calloc(self->streams.count + 1, sizeof(stamp)), self->streams.count};
    if (!awaited->stamps)
        return FAIL_HOST_MEMORY(why);
    for (unsigned i = 0; i < awaited->count; i++) {
        const timeline *line = self->streams.timelines[i + 1];
        awaited->stamps[i] = all ? line->fenced : min_u64(line->wanted, line->fenced);
    }
    return SLUICE_OK;
}

bool awaited_have_finished(const pool *self, const awaited_fences *awaited) {
    for (unsigned i = 0; i < awaited->count; i++) {
        if (!streams_is_finished(&self->streams, awaited->stamps[i]))
            return false;
    }
    return true;
}

sluice_status wait_for_fences(pool *self, const stamp_set *work, const char *purpose,
                              failure *why) {
    awaited_fences awaited;
    TRY(settle_pages(self, why));
    TRY(await_fences(self, true, &awaited, why));
    for (unsigned i = 0; work && i < awaited.count; i++) {
        stamp needed = 0;
        for (uint32_t j = 0; j < work->count; j++)
            needed = stamp_timeline(work->stamps[j]) == i + 1 ? work->stamps[j] : needed;
        awaited.stamps[i] = min_u64(awaited.stamps[i], needed);
    }
    host_wait wait = {0};
    sluice_status status = SLUICE_OK;
    while (status == SLUICE_OK && !awaited_have_finished(self, &awaited)) {
        host_wait_nap(self, &wait, purpose);
        status = settle_pages(self, why);
    }
    host_wait_end(self, &wait);
    free(awaited.stamps);
    return status;
}

bool is_anything_under_way(const pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (self->streams.timelines[number]->fence_count)
            return true;
    }
    return self->segments_leaving > 0;
}
