#include "scope/pause.h"

#include "pool/context.h"
#include "pool/owner.h"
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

/* The context's work, and that of other contexts' streams as far as Sluice knows of it. */
static sluice_status wait_for_all_work(pool *self, failure *why) {
    TRY(streams_fence_attached(&self->streams, why));
    TRY(wait_for_context(self, why));
    return wait_for_fences(self, "a pause", why);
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

static sluice_status save_all(pool *self, bool with_contents, failure *why) {
    TRY(wait_for_all_work(self, why));
    for (owner *each = self->owners; each; each = each->next) {
        if (each->paused && !each->saved)
            TRY(backup_save(self, each, with_contents, why));
    }
    return SLUICE_OK;
}

/* Nothing is given up until everything has been saved, so until then a failure undoes the pause. */
static sluice_status freeze_and_save(pool *self, const account *chosen, bool with_contents,
                                     failure *why) {
    bool was_paused[MAX_ACCOUNTS] = {false};
    for (unsigned number = 0; number < self->account_count; number++) {
        was_paused[number] = self->accounts[number]->paused;
        self->accounts[number]->paused |= covers(chosen, self->accounts[number]);
    }
    for (owner *each = self->owners; each; each = each->next)
        each->paused |= covers_owner(self, chosen, each);

    sluice_status status = save_all(self, with_contents, why);
    for (owner *each = self->owners; each; each = each->next) {
        if (status != SLUICE_OK && !each->saved)
            backup_drop(self, each);
        each->saved = each->paused;
    }
    for (unsigned number = 0; status != SLUICE_OK && number < self->account_count; number++)
        self->accounts[number]->paused = was_paused[number];
    return status;
}

static sluice_status pause_account(pool *self, const account *chosen, bool with_contents,
                                   failure *why) {
    if (!pool_has_vmm(self))
        return FAIL(
            why, SLUICE_UNSUPPORTED,
            "cannot pause device %d: the plain back end cannot part memory from its addresses",
            self->pages.card.ordinal);
    TRY(refuse_capture(self, why));
    drain_caches(self, true);
    TRY(refuse_shared_blocks(self, chosen, why));
    TRY(freeze_and_save(self, chosen, with_contents, why));
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->paused && covers_owner(self, chosen, each))
            TRY(release_all_pages(self, each, why));
    }
    return chosen ? SLUICE_OK : trim_to(self, 0, why);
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
static sluice_status make_room(pool *self, uint64_t needed, failure *why) {
    const budget *means = &self->pages.budget;
    for (bool has_trimmed = false;; has_trimmed = true) {
        uint64_t card_free = 0;
        TRY(card_free_memory(&card_free, why));
        uint64_t spare = means->reserved ? self->pages.spare_bytes : 0;
        if (excess(needed, spare) <= budget_room(means, card_free))
            return SLUICE_OK;
        uint64_t staying = 0;
        TRY(count_staying(self, NULL, 0, 0, &staying, why));
        uint64_t capacity = min_u64(means->limit, means->held + card_free);
        if (has_trimmed || staying + needed > capacity)
            return explain_no_room(self, needed, staying, card_free, why);
        uint64_t released = 0;
        release_rule rule = {.keep = capacity - needed, .depth = SURVEY_THOROUGH};
        TRY(may_be_capturing(self, &rule.spare_segments, why));
        TRY(trim_and_wait(self, &rule, WAIT_FOR_EVER, &released, why));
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
    if (status == SLUICE_OK)
        status = make_room(self, needed, why);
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

static sluice_status resume_account(pool *self, const account *chosen, failure *why) {
    page_list list = {0};
    bool lost = false;
    sluice_status status = bring_back(self, chosen, &list, &lost, why);
    free(list.items);
    failure ignored;
    for (owner *each = self->owners; each; each = each->next) {
        if (!each->paused || !covers_owner(self, chosen, each))
            continue;
        if (status == SLUICE_OK)
            backup_drop(self, each);
        else
            (void)release_all_pages(self, each, &ignored);
    }
    TRY(status);
    for (unsigned number = 0; number < self->account_count; number++)
        self->accounts[number]->paused &= !covers(chosen, self->accounts[number]);
    if (lost)
        return FAIL(why, SLUICE_DRIVER_ERROR,
                    "the memory of device %d is back, but not its contents: a reset of the context "
                    "freed the host memory that they were kept in",
                    self->pages.card.ordinal);
    return SLUICE_OK;
}

sluice_status scope_pause(pool *self, const char *tag, bool with_contents, bool *known,
                          failure *why) {
    driver_scope scope;
    TRY(transition_begin(self, &scope, why));
    const account *chosen = tag ? tag_find_account(self, tag) : NULL;
    *known |= chosen != NULL;
    return transition_end(
        self, &scope, tag && !chosen ? SLUICE_OK : pause_account(self, chosen, with_contents, why));
}

sluice_status scope_resume(pool *self, const char *tag, bool *known, failure *why) {
    driver_scope scope;
    TRY(transition_begin(self, &scope, why));
    const account *chosen = tag ? tag_find_account(self, tag) : NULL;
    *known |= chosen != NULL;
    return transition_end(self, &scope,
                          tag && !chosen ? SLUICE_OK : resume_account(self, chosen, why));
}
