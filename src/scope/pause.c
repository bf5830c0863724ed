#include "scope/pause.h"

#include "base/text.h"
#include "pool/context.h"
#include "pool/device_wait.h"
#include "pool/owner.h"
#include "pool/reservation.h"
#include "pool/settle.h"
#include "pool/trim.h"
#include "scope/backup.h"
#include "scope/tags.h"
#include "scope/transition.h"

#include <inttypes.h>
#include <stdlib.h>

/* In this file a NULL account means all of them. */
static bool covers(const account *chosen, const account *other) {
    return !chosen || chosen == other;
}

static bool covers_owner(const pool *self, const account *chosen, const owner *home) {
    return covers(chosen, home->account) && home != self->shared;
}

/* Others know these blocks by their physical memory, which would not come back the same. */
static sluice_status refuse_shared_blocks(const pool *self, const account *chosen, failure *why) {
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        bool is_shared = owner_of(each) == self->shared;
        if (!is_shared && !covers_owner(self, chosen, owner_of(each)))
            continue;
        for (const block *item = each->lowest; item; item = block_above(&self->store, item)) {
            if (block_is_live(item) && (is_shared || item->exported) &&
                covers(chosen, self->accounts[item->account]))
                return FAIL(why, SLUICE_INVALID_STATE,
                            "cannot pause: the block at 0x%" PRIx64 " is %s; free it first",
                            item->start, is_shared ? "shareable or stable" : "exported");
        }
    }
    return SLUICE_OK;
}

static sluice_status refuse_capture(const pool *self, failure *why) {
    bool capturing = false;
    TRY(may_be_capturing(self, &capturing, why));
    if (capturing)
        return FAIL(why, SLUICE_INVALID_STATE,
                    "cannot pause during a graph capture on device %d; if the capture is over, say "
                    "so with sluice_end_capture",
                    self->pages.card.ordinal);
    return SLUICE_OK;
}

static sluice_status release_all_pages(pool *self, const owner *paused, failure *why) {
    for (region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        page_table *table = &each->table;
        for (size_t end = owner_of(each) == paused ? slot_count(table) : 0;
             (end = bits_end_of_last(table->mapped, 0, end)) > 0; end--)
            TRY(pages_release(&self->pages, (slot_ref){table, end - 1}, 0, why));
    }
    return SLUICE_OK;
}

/* One phase of a pause or a resume on one pool, whose lock is held. */
typedef sluice_status phase(pool *self, account *chosen, failure *why);

/* A tag is paused on every device, also on those where it has not been used yet. */
static sluice_status run_phase(pool *const *pools, size_t count, const char *tag, phase *step,
                               failure *why) {
    for (size_t i = 0; i < count; i++) {
        driver_scope scope;
        TRY(pool_lock_and_enter(pools[i], &scope, why));
        account *chosen = NULL;
        sluice_status status =
            tag ? tag_find_or_add_account(pools[i], tag, &chosen, why) : SLUICE_OK;
        if (status == SLUICE_OK)
            status = step(pools[i], chosen, why);
        TRY(pool_leave_and_unlock(pools[i], &scope, status));
    }
    return SLUICE_OK;
}

static sluice_status freeze(pool *self, account *chosen, failure *why) {
    if (!pool_has_vmm(self))
        return FAIL(
            why, SLUICE_UNSUPPORTED,
            "cannot pause device %d: the plain back end cannot part memory from its addresses",
            self->pages.card.ordinal);
    TRY(refuse_capture(self, why));
    drain_caches(self, true);
    TRY(refuse_shared_blocks(self, chosen, why));
    if (chosen)
        chosen->paused_after_end = true;
    for (unsigned number = 0; number < self->account_count; number++) {
        account *each = self->accounts[number];
        each->pausing = covers(chosen, each) && !each->paused;
        each->paused |= each->pausing;
    }
    for (owner *each = self->owners; each; each = each->next)
        each->paused |= covers_owner(self, chosen, each);
    return SLUICE_OK;
}

/* The context's work, and that of other contexts' streams as far as Sluice knows of it. */
static sluice_status wait_for_all_work(pool *self, account *chosen, failure *why) {
    (void)chosen;
    TRY(refuse_capture(self, why)); /* one may have been announced since the last phase */
    TRY(streams_fence_attached(&self->streams, why));
    TRY(wait_for_device(self, why));
    return wait_for_fences(self, NULL, "a pause", why);
}

static sluice_status save(pool *self, bool with_contents, failure *why) {
    for (owner *each = self->owners; each; each = each->next) {
        if (each->paused && !each->saved)
            TRY(backup_save(self, each, with_contents, why));
    }
    return SLUICE_OK;
}

static sluice_status save_contents(pool *self, account *chosen, failure *why) {
    (void)chosen;
    return save(self, true, why);
}

static sluice_status save_layout(pool *self, account *chosen, failure *why) {
    (void)chosen;
    return save(self, false, why);
}

/* Makes what this pause froze stay so, or thaws it again. */
static void conclude_freeze(pool *self, bool stays) {
    lock_acquire(&self->lock);
    for (owner *each = self->owners; each; each = each->next) {
        if (!stays && !each->saved)
            owner_end_pause(self, each);
        each->saved = each->paused;
    }
    for (unsigned number = 0; number < self->account_count; number++) {
        account *each = self->accounts[number];
        each->paused &= stays || !each->pausing;
        each->pausing = false;
    }
    lock_release(&self->lock);
}

static sluice_status give_up_pages(pool *self, account *chosen, failure *why) {
    self->reservation_is_owed = false;
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->paused && covers_owner(self, chosen, each))
            TRY(release_all_pages(self, each, why));
    }
    return chosen ? SLUICE_OK : trim_to(self, 0, why);
}

/* Any device's work may use any other's memory, so all are waited for before one is saved. Nothing
 * is given up until all are saved, so until then a failure undoes the pause. */
static sluice_status pause_all(pool *const *pools, size_t count, const char *tag,
                               bool with_contents, failure *why) {
    sluice_status status = run_phase(pools, count, tag, freeze, why);
    if (status == SLUICE_OK)
        status = run_phase(pools, count, tag, wait_for_all_work, why);
    if (status == SLUICE_OK)
        status = run_phase(pools, count, tag, with_contents ? save_contents : save_layout, why);
    for (size_t i = 0; i < count; i++)
        conclude_freeze(pools[i], status == SLUICE_OK);
    TRY(status);
    status = run_phase(pools, count, tag, give_up_pages, why);
    if (status == SLUICE_OK)
        return SLUICE_OK;
    failure cause = *why;
    return FAIL(why, status, "paused, but not all was given back; pause again, or resume: %.600s",
                cause.message);
}

static sluice_status explain_no_room(const pool *self, uint64_t needed, uint64_t staying,
                                     uint64_t card_free, failure *why) {
    const budget *means = &self->pages.budget;
    bool by_limit = means->limit < means->held + card_free;
    return FAIL(why, SLUICE_OUT_OF_MEMORY,
                "out of memory on device %d: resuming needs %s beside the %s that cannot be given "
                "back, and %s %s; it stays paused",
                self->pages.card.ordinal, size_text(needed).text, size_text(staying).text,
                by_limit ? "the limit is" : "memory held outside Sluice leaves only",
                size_text(by_limit ? means->limit : means->held + card_free).text);
}

/* Gives back free pages, waiting for pending ones if it must, until `needed` more bytes fit. */
static sluice_status make_room(pool *self, uint64_t needed, host_wait *wait, failure *why) {
    const budget *means = &self->pages.budget;
    bool has_trimmed = false;
    for (int quiet_attempts = 0;; has_trimmed = !has_trimmed) {
        uint64_t card_free = 0;
        TRY(card_free_memory(&card_free, why));
        uint64_t spare = means->reserved ? self->pages.spare_bytes : 0;
        if (excess(needed, spare) <= budget_room(means, card_free))
            return SLUICE_OK;
        drain_caches(self, false);
        if (streams_have_unfenceable_work(&self->streams))
            TRY(wait_for_device(self, why));
        uint64_t staying = 0;
        TRY(count_staying(self, NULL, 0, 0, &staying, why));
        uint64_t capacity = min_u64(means->limit, means->held + card_free);
        if (staying + needed > capacity || quiet_attempts > QUIET_RETRIES)
            return explain_no_room(self, needed, staying, card_free, why);
        if (!has_trimmed) {
            TRY(trim_to(self, capacity - needed, why));
            continue;
        }
        quiet_attempts = is_anything_under_way(self) ? 0 : quiet_attempts + 1;
        if (quiet_attempts == 0)
            host_wait_nap(self, wait, "a resume");
    }
}

static sluice_status map_again(pool *self, const page_list *list, failure *why) {
    filling *fillings = calloc(list->count + 1, sizeof *fillings);
    if (!fillings)
        return FAIL_HOST_MEMORY(why);
    size_t count = 0;
    uint64_t needed = 0;
    for (size_t i = 0; i < list->count; i++) {
        slot_ref place = list->items[i].place;
        if (!bit_is_set(place.table->mapped, place.slot)) { /* unless a pause failed halfway */
            fillings[count++].to = place;
            needed += slot_size(place.table);
        }
    }
    size_t created = 0;
    sluice_status status = settle_pages(self, why);
    host_wait wait = {0};
    if (status == SLUICE_OK)
        status = make_room(self, needed, &wait, why);
    host_wait_end(self, &wait);
    if (status == SLUICE_OK)
        status = pages_begin_fill(&self->pages, fillings, count, &created, why);
    if (status == SLUICE_OK)
        pages_commit_fill(&self->pages, fillings, count, 0);
    free(fillings);
    return status;
}

static sluice_status bring_back(pool *self, const account *chosen, page_list *list, bool *lost,
                                failure *why) {
    for (const owner *each = self->owners; each; each = each->next) {
        if (!each->paused || !covers_owner(self, chosen, each))
            continue;
        size_t first = list->count;
        if (!backup_list(self, each, list))
            return FAIL_HOST_MEMORY(why);
        if (each->contents_lost)
            backup_forget_contents(list, first);
        *lost |= each->contents_lost;
    }
    TRY(map_again(self, list, why));
    return backup_restore(self, list, why);
}

static sluice_status resume_account(pool *self, account *chosen, failure *why) {
    page_list list = {0};
    bool lost = false;
    sluice_status status = bring_back(self, chosen, &list, &lost, why);
    free(list.items);
    failure ignored;
    for (owner *each = self->owners; each; each = each->next) {
        if (!each->paused || !covers_owner(self, chosen, each))
            continue;
        if (status == SLUICE_OK)
            owner_end_pause(self, each);
        else
            (void)release_all_pages(self, each, &ignored);
    }
    TRY(status);
    for (unsigned number = 0; number < self->account_count; number++) {
        if (covers(chosen, self->accounts[number]))
            account_end_pause(self, self->accounts[number]);
    }
    retake_reservation(self);
    if (lost)
        return FAIL(why, SLUICE_DRIVER_ERROR,
                    "the memory of device %d is back, but not its contents: a reset of the context "
                    "freed the host memory that they were kept in",
                    self->pages.card.ordinal);
    return SLUICE_OK;
}

static sluice_status check_known(pool *const *pools, size_t count, const char *tag, failure *why) {
    bool known = !tag;
    for (size_t i = 0; i < count && !known; i++) {
        lock_acquire(&pools[i]->lock);
        known = tag_find_account(pools[i], tag) != NULL;
        lock_release(&pools[i]->lock);
    }
    return known ? SLUICE_OK
                 : FAIL(why, SLUICE_INVALID_ARGUMENT, "nothing has been allocated under tag %s",
                        text_quote(tag).text);
}

sluice_status scope_pause(pool *const *pools, size_t count, const char *tag, bool with_contents,
                          failure *why) {
    TRY(transition_begin(pools, count, why));
    sluice_status status = check_known(pools, count, tag, why);
    if (status == SLUICE_OK)
        status = pause_all(pools, count, tag, with_contents, why);
    transition_end(pools, count);
    return status;
}

sluice_status scope_resume(pool *const *pools, size_t count, const char *tag, failure *why) {
    TRY(transition_begin(pools, count, why));
    sluice_status status = check_known(pools, count, tag, why);
    if (status == SLUICE_OK)
        status = run_phase(pools, count, tag, resume_account, why);
    transition_end(pools, count);
    return status;
}
