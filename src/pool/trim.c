#include "pool/trim.h"

#include "base/clock.h"
#include "pool/context.h"
#include "pool/device_wait.h"
#include "pool/owner.h"
#include "pool/region.h"
#include "pool/reservation.h"
#include "pool/settle.h"

#include <stdlib.h>

static sluice_status release_run(pool *self, const release_rule *rule, const free_run *run,
                                 failure *why) {
    if (!rule->wants_page && run->readiness != READY_FINISHED)
        return SLUICE_OK;
    for (size_t slot = run->end; self->pages.budget.held > rule->keep &&
                                 (!rule->pages_left || *rule->pages_left) &&
                                 run_next_page(run, &slot);) {
        if (rule->wants_page && !rule->wants_page(self, run, slot, rule->context))
            continue;
        TRY(pages_release(&self->pages, (slot_ref){&run->region->table, slot}, rule->floor, why));
        if (rule->pages_left)
            --*rule->pages_left;
    }
    return SLUICE_OK;
}

static sluice_status release_pages(pool *self, const release_rule *rule, failure *why) {
    TRY(pages_release_spares(&self->pages, max_u64(rule->keep, rule->floor), why));
    survey free_pages = {0};
    sluice_status status = survey_free_pages(self, NULL, rule->depth, &free_pages, why);
    for (size_t i = 0; status == SLUICE_OK && i < free_pages.count; i++)
        status = release_run(self, rule, &free_pages.items[i], why);
    free(free_pages.items);
    return status;
}

static bool is_kept_reserved(const pool *self, const release_rule *rule, const region *each) {
    const budget *means = &self->pages.budget;
    return each->is_reservation && means->held <= means->limit &&
           means->held - each->table.size < rule->floor;
}

static bool is_segment_to_release(const pool *self, const release_rule *rule, const region *each) {
    return each && !region_has_pages(each) && !each->loan &&
           (!rule->avoid_stall || each->segment.has_handle) &&
           !is_kept_reserved(self, rule, each) && region_readiness(self, each) == READY_FINISHED &&
           (!rule->wants_segment || rule->wants_segment(each, rule->context));
}

sluice_status release_free_memory(pool *self, const release_rule *rule, uint64_t *released,
                                  failure *why) {
    const budget *means = &self->pages.budget;
    uint64_t held = means->held;
    sluice_status status = pool_has_vmm(self) ? release_pages(self, rule, why) : SLUICE_OK;
    *released += held - means->held;
    for (size_t id = self->regions.count; !status && id-- > 0 && means->held > rule->keep;) {
        region *each = self->regions.items[id];
        if (!is_segment_to_release(self, rule, each))
            continue;
        uint64_t size = each->table.size;
        self->reservation_is_owed |= each->is_reservation; /* unless a trim says otherwise */
        status = region_release_segment(self, each, why);
        *released += status == SLUICE_OK ? size : 0;
    }
    pool_review_limit(self);
    return status;
}

sluice_status trim_by(pool *self, const release_rule *rule, uint64_t *released, failure *why) {
    drain_caches(self, false);
    uint64_t held = self->pages.budget.held;
    sluice_status status = settle_pages(self, why);
    *released += held - self->pages.budget.held;
    return status == SLUICE_OK ? release_free_memory(self, rule, released, why) : status;
}

sluice_status trim_to(pool *self, uint64_t keep, failure *why) {
    uint64_t released = 0;
    return trim_by(self, &(release_rule){.keep = keep, .depth = SURVEY_THOROUGH}, &released, why);
}

sluice_status headroom_ceiling(const pool *self, uint64_t *ceiling, failure *why) {
    const budget *means = &self->pages.budget;
    uint64_t card_free = 0;
    *ceiling = NO_LIMIT;
    if (means->headroom)
        TRY(card_free_memory(&card_free, why));
    if (card_free < means->headroom)
        *ceiling = max_u64(excess(means->held, means->headroom - card_free), means->reserved);
    return SLUICE_OK;
}

void restore_headroom(pool *self) {
    failure ignored; /* the request has been served, and the next miss will meet the same error */
    uint64_t released = 0;
    release_rule rule = {.floor = self->pages.budget.reserved,
                         .depth = SURVEY_QUICK,
                         .avoid_stall = pool_has_vmm(self)};
    if (headroom_ceiling(self, &rule.keep, &ignored) == SLUICE_OK &&
        rule.keep < self->pages.budget.held)
        (void)release_free_memory(self, &rule, &released, &ignored);
}

void trim_toward_limit(pool *self) {
    failure ignored;
    uint64_t released = 0;
    release_rule rule = {
        .keep = self->pages.budget.limit, .depth = SURVEY_QUICK, .avoid_stall = pool_has_vmm(self)};
    (void)trim_by(self, &rule, &released, &ignored);
    retake_reservation(self);
}

sluice_status count_staying(const pool *self, const region *except, uint64_t start, uint64_t end,
                            uint64_t *bytes, failure *why) {
    *bytes = 0;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        const page_table *table = &each->table;
        if (region_has_pages(each))
            *bytes += bits_count(table->mapped, 0, slot_count(table)) * slot_size(table);
        else if (!each->loan && (each == except || region_readiness(self, each) == READY_NEVER))
            *bytes += table->size;
    }
    survey free_pages = {0};
    sluice_status status = survey_free_pages(self, NULL, SURVEY_THOROUGH, &free_pages, why);
    for (size_t i = 0; i < free_pages.count; i++) {
        const free_run *run = &free_pages.items[i];
        const page_table *table = &run->region->table;
        size_t count = bits_count(table->mapped, run->first, run->end);
        if (run->region == except)
            count -= bits_count(table->mapped, max_u64(run->first, slot_at(table, start)),
                                min_u64(run->end, slot_from(table, end)));
        *bytes -= count * slot_size(table);
    }
    free(free_pages.items);
    return status;
}

void release_host_chunks(pool *self, unsigned last_account) {
    host_chunk *unused = host_chunks_take_unused(&self->host_chunks, last_account);
    if (!unused)
        return;
    lock_release(&self->lock);
    host_chunks_destroy(unused);
    lock_acquire(&self->lock);
}

static bool wants_more(const pool *self, const release_rule *rule) {
    return self->pages.budget.held > rule->keep &&
           (!rule->is_worth_waiting || rule->is_worth_waiting(self, rule->context));
}

/* It does not wait for later frees, which a busy program never stops making. */
sluice_status trim_and_wait(pool *self, const release_rule *rule, uint64_t patience,
                            uint64_t *released, failure *why) {
    TRY(trim_by(self, rule, released, why));
    if (patience == 0)
        return SLUICE_OK;
    awaited_fences awaited;
    TRY(await_fences(self, false, &awaited, why));
    sluice_status status = SLUICE_OK;
    host_wait wait = {0};
    while (status == SLUICE_OK && !awaited_have_finished(self, &awaited) &&
           wants_more(self, rule) && (!wait.nap || clock_now() - wait.started < patience)) {
        host_wait_nap(self, &wait, "a trim");
        status = trim_by(self, rule, released, why);
    }
    host_wait_end(self, &wait);
    free(awaited.stamps);
    if (status != SLUICE_OK || patience != WAIT_FOR_EVER ||
        !streams_have_unfenceable_work(&self->streams))
        return status;
    TRY(wait_for_device(self, why));
    return trim_by(self, rule, released, why);
}

static sluice_status trim_in_scope(pool *self, trim_order order, uint64_t *released, failure *why) {
    uint64_t floor = order.keep_reserved ? self->pages.budget.reserved : 0;
    release_rule rule = {
        .keep = max_u64(order.keep, floor), .floor = floor, .depth = SURVEY_THOROUGH};
    /* Which segments exist decides placement, so there it must not depend on timing. */
    if (self->deterministic && !pool_has_vmm(self) && order.patience == 0)
        order.patience = WAIT_FOR_EVER;
    /* Programs count on their allocator's cudaFree to have waited for the device. */
    if (order.patience == WAIT_FOR_EVER && self->streams.anywhere) {
        drain_caches(self, false);
        TRY(wait_for_device(self, why));
    }
    collect_dead_graphs(self);
    collect_ended_owners(self);
    TRY(trim_and_wait(self, &rule, order.patience, released, why));
    self->trim_is_pending = streams_have_unfenceable_work(&self->streams);
    if (self->trim_is_pending)
        pool_stay_awake(self);
    self->reservation_is_owed &= order.keep_reserved;
    TRY(release_empty_reservations(self, false, why));
    collect_ended_owners(self);
    if (order.patience == WAIT_FOR_EVER)
        release_host_chunks(self, ANY_ACCOUNT);
    return SLUICE_OK;
}

sluice_status pool_trim(pool *self, trim_order order, uint64_t *released, failure *why) {
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    return pool_leave_and_unlock(self, &scope, trim_in_scope(self, order, released, why));
}
