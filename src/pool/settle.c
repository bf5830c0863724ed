#include "pool/settle.h"

#include "base/clock.h"
#include "base/log.h"
#include "order/other_contexts.h"
#include "pool/context.h"
#include "pool/freeze.h"
#include "pool/region.h"
#include "pool/share.h"

#include <stdlib.h>

#define FIRST_NAP (10 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
#define LONG_WAIT (3 * SECOND)

static bool is_finished(const void *known_streams, stamp point) {
    return streams_is_finished(known_streams, point);
}

static sluice_status settle(pool *self, size_t pages_a_batch, failure *why) {
    other_contexts_forget_ended(streams_reading_devices(&self->streams));
    TRY(streams_fence_and_poll(&self->streams, why));
    collect_dead_graphs(self);
    return_empty_loans(self);
    for (;;) {
        size_t before = self->tier.vacated.count;
        TRY(pages_unmap_vacated(&self->tier, is_finished, &self->streams, pages_a_batch, why));
        if (before - self->tier.vacated.count < pages_a_batch)
            return tier_release_spares(&self->tier, self->tier.policy.reserved, why);
        TRY(pool_yield(self, why));
    }
}

sluice_status settle_pages(pool *self, failure *why) {
    return settle(self, SIZE_MAX, why);
}

sluice_status settle_pages_in_batches(pool *self, failure *why) {
    return settle(self, PAGES_A_BATCH, why);
}

/* The requester's own blocks stay as they are, so one stream's addresses never depend on timing. */
sluice_status settle_for(pool *self, const request *wanted, settle_effort effort, failure *why) {
    TRY(settle_pages(self, why));
    if (self->deterministic) {
        share_never_used(&wanted->arena->heap, wanted->timeline->number);
        return SLUICE_OK;
    }
    wanted->arena->uses_at_last_look = self->streams.uses;
    if (!pace_allows(&self->sharing, wanted->size / self->small_page + 1) && effort == SETTLE_PACED)
        return SLUICE_OK;
    size_t seen = 0;
    for (arena *each = self->arenas; each; each = each->next)
        seen += each == wanted->arena ? 1 : 1 + return_waiting_blocks(self, each);
    seen += share_finished(self, wanted->arena, wanted->timeline->number);
    pace_note_sweep(&self->sharing, seen);
    return SLUICE_OK;
}

void keep_epochs_apart(pool *self, bool begins) {
    self->epoch_keepers = begins ? self->epoch_keepers + 1 : self->epoch_keepers - 1;
    for (arena *each = self->arenas; each; each = each->next)
        each->heap.keep_epochs_apart = self->epoch_keepers > 0;
}

void host_wait_nap(pool *self, host_wait *wait, const char *purpose) {
    if (!wait->nap) {
        wait->started = clock_now();
        keep_epochs_apart(self, true);
    }
    wait->nap = doubled_within(wait->nap, FIRST_NAP, LONGEST_NAP);
    lock_release(&self->lock);
    if (!wait->warned && clock_now() - wait->started > LONG_WAIT) {
        wait->warned = true;
        log_message(SLUICE_LOG_WARN,
                    "%s has waited %d seconds for work on device %d that still uses freed memory",
                    purpose, (int)(LONG_WAIT / SECOND), self->tier.card.ordinal);
    }
    clock_sleep_for_gpu(wait->nap);
    lock_acquire(&self->lock);
}

void host_wait_end(pool *self, const host_wait *wait) {
    if (wait->nap)
        keep_epochs_apart(self, false);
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
