#include "pool/trim.h"

#include "pool/region.h"
#include "pool/settle.h"
#include "pool/survey.h"

#include <stdlib.h>

static sluice_status release_run(pool *self, const free_run *run, uint64_t keep, failure *why) {
    for (size_t slot = run->end; self->pages.budget.held > keep && run_next_page(run, &slot);)
        TRY(pages_release(&self->pages, (slot_ref){&run->region->table, slot}, why));
    return SLUICE_OK;
}

static sluice_status release_finished(pool *self, uint64_t keep, survey_depth depth,
                                      uint64_t *released, failure *why) {
    if (!pool_has_vmm(self))
        return release_empty_segments(self, keep, released, why);
    uint64_t held = self->pages.budget.held;
    survey free_pages = {0};
    sluice_status status = survey_free_pages(self, NULL, depth, &free_pages, why);
    for (size_t i = 0; status == SLUICE_OK && i < free_pages.count; i++) {
        if (free_pages.items[i].readiness == READY_FINISHED)
            status = release_run(self, &free_pages.items[i], keep, why);
    }
    free(free_pages.items);
    *released += held - self->pages.budget.held;
    return status;
}

static sluice_status settle_and_count(pool *self, uint64_t *released, failure *why) {
    uint64_t held = self->pages.budget.held;
    sluice_status status = settle_pages(self, why);
    *released += held - self->pages.budget.held;
    return status;
}

sluice_status trim_to(pool *self, uint64_t keep, uint64_t *released, failure *why) {
    drain_caches(self);
    sluice_status status = settle_and_count(self, released, why);
    if (status == SLUICE_OK)
        status = release_finished(self, keep, SURVEY_THOROUGH, released, why);
    pool_review_limit(self);
    return status;
}

void restore_headroom(pool *self) {
    const budget *means = &self->pages.budget;
    failure ignored; /* the request has been served, and the next miss will meet the same error */
    uint64_t card_free = 0;
    uint64_t released = 0;
    if (card_free_memory(&card_free, &ignored) == SLUICE_OK && card_free < means->headroom)
        (void)release_finished(self, excess(means->held, means->headroom - card_free), SURVEY_QUICK,
                               &released, &ignored);
}

/* Waits for the frees made so far, and not for later ones, which a busy program never stops making.
 * It ends early once `keep` is reached. */
static sluice_status trim_and_wait(pool *self, uint64_t keep, uint64_t *released, failure *why) {
    TRY(trim_to(self, keep, released, why));
    unsigned count = self->streams.count;
    stamp *awaited = calloc(count + 1, sizeof *awaited);
    if (!awaited)
        return FAIL_HOST_MEMORY(why);
    for (unsigned number = 1; number <= count; number++) {
        const timeline *line = self->streams.timelines[number];
        awaited[number] = min_u64(line->wanted, line->fenced);
    }

    sluice_status status = SLUICE_OK;
    host_wait wait = {0};
    for (unsigned number = 1; number <= count && self->pages.budget.held > keep && !status;) {
        if (streams_is_finished(&self->streams, awaited[number])) {
            number++;
            continue;
        }
        host_wait_nap(self, &wait, "a trim");
        status = trim_to(self, keep, released, why);
    }
    host_wait_end(self, &wait);
    free(awaited);
    return status;
}

static sluice_status trim_in_scope(pool *self, uint64_t keep, bool wait, uint64_t *released,
                                   failure *why) {
    /* Which segments exist decides placement, so there it must not depend on timing. */
    wait |= self->deterministic && !pool_has_vmm(self);
    TRY(wait ? trim_and_wait(self, keep, released, why) : trim_to(self, keep, released, why));
    /* The first reservation of each arena is kept, so that addresses repeat. */
    return pool_has_vmm(self) && !self->deterministic ? release_empty_reservations(self, 2, why)
                                                      : SLUICE_OK;
}

sluice_status pool_trim(pool *self, uint64_t keep, bool wait, uint64_t *released, failure *why) {
    driver_scope scope;
    TRY(pool_enter_driver(self, &scope, why));
    lock_acquire(&self->lock);
    sluice_status status = trim_in_scope(self, keep, wait, released, why);
    lock_release(&self->lock);
    driver_leave(&scope);
    return status;
}
