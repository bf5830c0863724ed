/* Ending a tag: giving its memory back, and listing what is still live. */
#include "pool/context.h"
#include "pool/live.h"
#include "pool/owner.h"
#include "pool/region.h"
#include "pool/settle.h"
#include "pool/stats.h"
#include "pool/trim.h"
#include "scope/tags.h"

static bool list_live_blocks(pool *self, const account *payer, block_list *list) {
    bool has_memory = true;
    lock_caches(self);
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        for (const block *item = each->lowest; item; item = block_above(&self->store, item)) {
            if (!block_is_live(item) || item->account != payer->number)
                continue;
            has_memory = has_memory && ARRAY_RESERVE(list, 1);
            if (has_memory)
                describe_live(self, item, &list->items[list->count++]);
        }
    }
    unlock_caches(self);
    return has_memory;
}

static bool is_tags_region(const region *home, const void *payer) {
    return owner_of(home)->account == payer || owner_of(home) == owner_of(home)->pool->shared;
}

static bool is_tags_finished_page(const pool *self, const free_run *run, size_t slot,
                                  const void *payer) {
    (void)self, (void)slot;
    return run->readiness == READY_FINISHED && is_tags_region(run->region, payer);
}

/* Whether a wait could make more of the tag's memory free. */
static bool has_pending_memory(const pool *self, const void *payer) {
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (!is_tags_region(each, payer) || owner_is_frozen(owner_of(each)))
            continue;
        for (const block *item = each->lowest; item; item = block_above(&self->store, item)) {
            readiness ready = block_readiness(self, item, NULL);
            if (ready != READY_FINISHED && ready != READY_NEVER)
                return true;
        }
    }
    return false;
}

static sluice_status give_back(pool *self, account *ended, failure *why) {
    release_rule rule = {.floor = self->pages.budget.reserved,
                         .depth = SURVEY_THOROUGH,
                         .wants_page = is_tags_finished_page,
                         .wants_segment = is_tags_region,
                         .is_worth_waiting = has_pending_memory,
                         .context = ended};
    uint64_t released = 0;
    TRY(trim_and_wait(self, &rule, WAIT_FOR_EVER, &released, why));
    TRY(release_empty_reservations(self, false, why));
    release_host_chunks(self, ended->number);
    return SLUICE_OK;
}

static sluice_status end_account(pool *self, account *ended, block_list *still_live, failure *why) {
    ended->ended = true;
    ended->paused_after_end = false;
    if (ended->home && ended->home->account == ended)
        ended->home->ended = true;
    drain_caches(self, true);
    ended->users++;
    collect_dead_graphs(self);
    collect_ended_owners(self);
    sluice_status status = give_back(self, ended, why);
    ended->users--;
    if (status == SLUICE_OK && !list_live_blocks(self, ended, still_live))
        status = FAIL_HOST_MEMORY(why);
    collect_ended_owners(self);
    pool_stay_awake(self);
    return status;
}

sluice_status tag_end(pool *self, const char *name, block_list *still_live, failure *why) {
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    account *found = tag_find_account(self, name);
    return pool_leave_and_unlock(self, &scope,
                                 found ? end_account(self, found, still_live, why) : SLUICE_OK);
}
