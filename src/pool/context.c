#include "pool/context.h"

#include "pool/live.h"
#include "pool/region.h"
#include "pool/settle.h"
#include "pool/survey.h"

#include <stdlib.h>

static void forget_streams(pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        timeline *line = self->streams.timelines[number];
        drain_cache(self, number, true);
        if (line->foreign_context)
            continue;
        if (!line->stream && line != self->streams.unknown && line->users)
            timeline_forget_events(line); /* a lane still ends with its graphs */
        else
            timeline_forget_context(line);
        if (line->attachments && line->stream != CU_STREAM_LEGACY)
            streams_detach(&self->streams, line);
    }
}

/* Mapped memory outlives a reset, but the driver has freed what came from cuMemAlloc. */
static void forget_segments(pool *self, bool on_loan) {
    for (size_t id = 0; id < self->regions.count; id++) {
        region *each = self->regions.items[id];
        if (!each || region_has_pages(each) || each->segment.has_handle ||
            (each->loan != NULL) != on_loan)
            continue;
        for (block *item = each->lowest; item;) {
            if (item->state != BLOCK_TAKEN) {
                item = block_above(&self->store, item);
                continue;
            }
            block *below = block_or_null(&self->store, item->below);
            discard_live(self, item, 0);
            item = below ? below : each->lowest; /* it may have merged with that */
        }
        region_forget_segment(self, each);
    }
    pool_review_limit(self);
}

static void forget_host_chunks(pool *self) {
    for (owner *each = self->owners; each; each = each->next) {
        for (const host_chunk *chunk = self->host_chunks; chunk; chunk = chunk->next)
            each->contents_lost |= chunk->user == each;
    }
    host_chunks_forget(&self->host_chunks);
}

static sluice_status recover_from_reset(pool *self, failure *why) {
    bool was_reset = false;
    TRY(card_was_reset(&self->pages.card, &was_reset, why));
    if (LIKELY(!was_reset))
        return SLUICE_OK;
    forget_streams(self);
    forget_segments(self, true);
    forget_segments(self, false);
    self->reservation_is_owed |= self->one_arena;
    forget_host_chunks(self);
    for (; self->announcements.count; self->streams.captures_announced--)
        self->announcements.items[--self->announcements.count].timeline->users--;
    return card_revive(&self->pages.card, why);
}

sluice_status pool_enter_driver(pool *self, driver_scope *scope, failure *why) {
    TRY(driver_enter(scope, self->pages.card.context, why));
    sluice_status status = recover_from_reset(self, why);
    if (status != SLUICE_OK)
        driver_leave(scope);
    return status;
}

sluice_status pool_lock_and_enter(pool *self, driver_scope *scope, failure *why) {
    lock_acquire(&self->lock);
    sluice_status status = pool_enter_driver(self, scope, why);
    if (status != SLUICE_OK)
        lock_release(&self->lock);
    return status;
}

sluice_status pool_leave_and_unlock(pool *self, const driver_scope *scope, sluice_status status) {
    driver_leave(scope);
    lock_release(&self->lock);
    return status;
}

static sluice_status synchronize(failure *why) {
    return driver_status(CUDA(cuCtxSynchronize, ), "cuCtxSynchronize", why);
}

/* The driver cannot tell which work uses pinned memory, so it waits for all before it frees any. */
static sluice_status free_some_pinned_memory(failure *why) {
    void *memory = NULL;
    TRY(CUDA_STATUS(why, cuMemHostAlloc, &memory, 1, 0));
    sluice_status status = CUDA_STATUS(why, cuMemFreeHost, memory);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuMemFreeHost, memory);
    return status;
}

static sluice_status wait_by(pool *self, sluice_status (*wait)(failure *), failure *why) {
    unsigned count = self->streams.count;
    stamp *ended = calloc(count + 1, sizeof *ended);
    if (!ended)
        return FAIL_HOST_MEMORY(why);
    for (unsigned number = 1; number <= count; number++) {
        timeline *line = self->streams.timelines[number];
        if (!line->foreign_context && (line->stream || line == self->streams.unknown)) {
            ended[number] = timeline_end_epoch(line);
            line->users++;
        }
    }
    lock_release(&self->lock);
    lock_check_none_held();
    sluice_status status = wait(why);
    lock_acquire(&self->lock);
    for (unsigned number = 1; number <= count; number++) {
        timeline *line = self->streams.timelines[number];
        line->users -= ended[number] != 0;
        if (ended[number] && status == SLUICE_OK)
            timeline_declare_finished(line, ended[number]);
    }
    free(ended);
    return status;
}

sluice_status wait_for_context(pool *self, failure *why) {
    self->context_waiters++;
    sluice_status status = wait_by(self, synchronize, why);
    self->context_waiters--;
    return status;
}

sluice_status wait_for_unfenceable_work(pool *self, failure *why) {
    return wait_by(self, free_some_pinned_memory, why);
}

static bool is_live_graphs_stamp(const pool *self, stamp point) {
    const timeline *line = streams_timeline_of(&self->streams, point);
    return !streams_is_finished(&self->streams, point) && !line->stream &&
           line != self->streams.unknown;
}

static bool is_stranded(const pool *self, const block *item) {
    if (item->state == BLOCK_TAKEN || block_readiness(self, item, 0) != READY_NEVER)
        return false;
    if (item->state == BLOCK_FREE)
        return !is_live_graphs_stamp(self, item->stamp);
    for (uint32_t i = 0; i < item->stamps->count; i++) {
        if (is_live_graphs_stamp(self, item->stamps->stamps[i]))
            return false;
    }
    return true;
}

bool has_stranded_memory(const pool *self) {
    if (!streams_have_unfenceable_work(&self->streams))
        return false;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (owner_of(each)->graphs.eager_work && !owner_of(each)->graphs.alive)
            return true;
        for (const block *item = each->lowest; item; item = block_above(&self->store, item)) {
            if (is_stranded(self, item))
                return true;
        }
    }
    return false;
}

sluice_status pool_card_free(pool *self, uint64_t *free_bytes, failure *why) {
    if (!card_is_active(&self->pages.card))
        return FAIL(why, SLUICE_INVALID_STATE, "the context of device %d has been reset",
                    self->pages.card.ordinal);
    driver_scope scope;
    TRY(driver_enter(&scope, self->pages.card.context, why));
    sluice_status status = card_free_memory(free_bytes, why);
    driver_leave(&scope);
    return status;
}
