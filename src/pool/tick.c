/* Giving memory back unasked: what the background thread does with a pool, four times a second. */
#include "base/clock.h"
#include "pool/context.h"
#include "pool/device_wait.h"
#include "pool/owner.h"
#include "pool/region.h"
#include "pool/reservation.h"
#include "pool/settle.h"
#include "pool/trim.h"

#include <stdlib.h>

/* Hits wait while a tick holds the lock. So a busy pool has this many free blocks walked for each
 * tick on average, and lets go of the lock whenever it has given back this many pages. */
enum { BLOCKS_WALKED_A_TICK = 65536, PAGES_A_BATCH = 128 };

#define UNKNOWN_WORK UINT64_MAX

typedef struct tick {
    pool *pool;
    uint64_t now;
    uint64_t idle; /* how long memory must have been free to go */
    survey_depth depth;
    bool any_free, any_due;
} tick;

/* An ended owner's pages go even from a reservation: they become spares, so that it can go too. */
static bool may_go(const pool *whole, const region *home) {
    return owner_of(home)->ended || whole->pages.budget.held > whole->pages.budget.reserved;
}

static bool is_due(const tick *self, const region *home, uint64_t free_since) {
    bool is_kept_for_reuse = !owner_of(home)->ended && owner_of(home) != self->pool->shared;
    bool is_idle = self->idle != IDLE_NEVER && self->now - free_since >= self->idle;
    return may_go(self->pool, home) && (!is_kept_for_reuse || is_idle);
}

static void note_free(tick *self, const region *home, uint64_t free_since) {
    self->any_free |= may_go(self->pool, home);
    self->any_due |= is_due(self, home, free_since);
}

/* A busy stream keeps renewing the stamp of the free block around an unused page, so the page
 * keeps the stamp that it was first seen with. */
static void look_at_page(tick *self, const free_run *run, size_t slot) {
    page_table *table = &run->region->table;
    page *item = table->pages[slot];
    if (bit_is_set(table->touched, slot)) {
        page_table_untouch(table, slot);
        item->free_since = self->now;
        item->last_work = UNKNOWN_WORK;
    }
    const block *around = run->lowest;
    if (run->readiness == READY_FINISHED)
        item->last_work = 0;
    else if (item->last_work == UNKNOWN_WORK && around->state == BLOCK_FREE &&
             block_end(around) >= slot_address(table, slot + 1))
        item->last_work = around->stamp;
    note_free(self, run->region, item->free_since);
}

static sluice_status look_around(tick *self, failure *why) {
    pool *whole = self->pool;
    survey free_pages = {0};
    sluice_status status = survey_free_pages(whole, NULL, self->depth, &free_pages, why);
    for (size_t i = 0; i < free_pages.count; i++) {
        for (size_t slot = free_pages.items[i].end; run_next_page(&free_pages.items[i], &slot);)
            look_at_page(self, &free_pages.items[i], slot);
    }
    free(free_pages.items);
    for (region *each = next_region(whole, NULL); each; each = next_region(whole, each)) {
        if (region_has_pages(each) || region_readiness(whole, each) == READY_NEVER)
            continue;
        each->free_since = each->touched ? self->now : each->free_since;
        each->touched = false;
        note_free(self, each, each->free_since);
    }
    return status;
}

static bool wants_page(const pool *whole, const free_run *run, size_t slot, const void *context) {
    const page_table *table = &run->region->table;
    const page *item = table->pages[slot];
    if (bit_is_set(table->touched, slot))
        return false; /* used while the lock was let go */
    bool finished =
        run->readiness == READY_FINISHED ||
        (item->last_work != UNKNOWN_WORK && streams_is_finished(&whole->streams, item->last_work));
    return finished && is_due(context, run->region, item->free_since);
}

static bool wants_segment(const region *empty, const void *context) {
    return !empty->touched && is_due(context, empty, empty->free_since);
}

static sluice_status release_due(tick *self, uint64_t keep, uint64_t idle, failure *why) {
    pool *whole = self->pool;
    tick rules = *self;
    rules.idle = idle;
    release_rule rule = {keep,
                         whole->pages.budget.reserved,
                         self->depth,
                         .wants_page = wants_page,
                         .wants_segment = wants_segment,
                         .context = &rules};
    uint64_t released = 0;
    size_t pages_left = 0;
    rule.pages_left = &pages_left;
    for (;;) {
        pages_left = PAGES_A_BATCH;
        TRY(release_free_memory(whole, &rule, &released, why));
        if (pages_left > 0)
            return SLUICE_OK;
        lock_release(&whole->lock);
        clock_sleep(50 * MICROSECOND); /* or this thread would be the first to take it again */
        lock_acquire(&whole->lock);
    }
}

static bool has_ended_owner(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->ended && !owner_is_frozen(each))
            return true;
    }
    return false;
}

/* Whether a fence could thaw a graph pool whose graphs have all died. */
static bool awaits_eager_work(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        const stamp_set *work = each->graphs.alive ? NULL : each->graphs.eager_work;
        for (uint32_t i = 0; work && i < work->count; i++) {
            if (!streams_is_finished(&self->streams, work->stamps[i]) &&
                (streams_can_wait_for(&self->streams, work->stamps[i]) ||
                 streams_timeline_of(&self->streams, work->stamps[i])->was_capturing))
                return true;
        }
    }
    return false;
}

/* A pause's pinned memory is kept for the next one, for as long as its tag has a block to save. */
static bool is_surplus(const pool *self, const host_chunk *chunk) {
    if (chunk->user || self->pages.budget.idle == IDLE_NEVER)
        return false;
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->account->number == chunk->last_account && owner_has_needed_block(self, each))
            return false;
    }
    return true;
}

static bool has_surplus_chunk(const pool *self) {
    const host_chunk *chunk = self->host_chunks;
    while (chunk && !is_surplus(self, chunk))
        chunk = chunk->next;
    return chunk != NULL;
}

static host_chunk *take_idle_chunks(const tick *self) {
    host_chunk *taken = NULL;
    for (host_chunk **link = &self->pool->host_chunks, *chunk; (chunk = *link);) {
        bool is_wanted = !is_surplus(self->pool, chunk);
        if (is_wanted || !chunk->surplus_since)
            chunk->surplus_since = is_wanted ? 0 : self->now;
        if (is_wanted || self->now - chunk->surplus_since < self->idle) {
            link = &chunk->next;
            continue;
        }
        *link = chunk->next;
        chunk->next = taken;
        taken = chunk;
    }
    return taken;
}

/* For the work that no fence covers. */
static sluice_status catch_up_with_device(const tick *self, bool pages_are_due, failure *why) {
    pool *whole = self->pool;
    host_chunk *surplus = take_idle_chunks(self);
    if (!surplus && !(pages_are_due && streams_have_unfenceable_work(&whole->streams)))
        return SLUICE_OK;
    TRY(watch_device_if_idle(whole, surplus, why));
    return settle_pages(whole, why);
}

static sluice_status give_back(tick *self, failure *why) {
    pool *whole = self->pool;
    const budget *means = &whole->pages.budget;
    if (awaits_eager_work(whole))
        TRY(settle_pages(whole, why));
    TRY(look_around(self, why));
    uint64_t ceiling = NO_LIMIT;
    if (self->any_free)
        TRY(headroom_ceiling(whole, &ceiling, why));
    ceiling = min_u64(ceiling, means->limit);
    if (self->any_due || ceiling < means->held || whole->pages.vacated.count ||
        (whole->pages.spares && means->held > means->reserved))
        TRY(settle_pages(whole, why));
    TRY(catch_up_with_device(self,
                             self->any_due || ceiling < means->held || whole->trim_is_pending ||
                                 has_stranded_graph_pool(whole),
                             why));
    whole->trim_is_pending = false;
    if (ceiling < means->held)
        TRY(release_due(self, ceiling, 0, why));
    if (self->any_due)
        TRY(release_due(self, 0, self->idle, why));
    retake_reservation(whole);
    if (has_ended_owner(whole))
        TRY(release_empty_reservations(whole, false, why));
    return SLUICE_OK;
}

/* What keeps the ticks going although no page is free. */
static bool has_loose_ends(const pool *self) {
    bool may_unmap = self->pages.vacated.count && !streams_have_unfenceable_work(&self->streams);
    return may_unmap || awaits_eager_work(self) || self->reservation_is_owed ||
           self->trim_is_pending || has_stranded_graph_pool(self) || has_surplus_chunk(self);
}

/* Whether the policy could ask for anything that is held now. */
static bool could_give_back(const pool *self) {
    const budget *means = &self->pages.budget;
    bool has_reason =
        means->idle != IDLE_NEVER || means->headroom || self->over_limit || self->shared;
    /* Which segments exist decides placement, and must not depend on timing. */
    if (self->deterministic && !pool_has_vmm(self))
        has_reason = self->over_limit;
    return (has_reason && means->held > means->reserved) || has_ended_owner(self) ||
           has_loose_ends(self);
}

/* A quick survey misses the pages under several free blocks, so a thorough one must have its turn.
 */
static survey_depth affordable_depth(pool *self, bool quiet) {
    size_t free_blocks = self->store.committed - self->store.spare_count - self->index.count;
    if (!quiet && ++self->ticks_since_thorough * BLOCKS_WALKED_A_TICK < free_blocks)
        return SURVEY_QUICK;
    self->ticks_since_thorough = 0;
    return SURVEY_THOROUGH;
}

/* Returns whether something is left that a later tick could give back. */
static bool tick_with_driver(pool *self, uint64_t now, bool quiet) {
    failure ignored; /* the program's own next call will meet the same error */
    driver_scope scope;
    if (!card_is_active(&self->pages.card) ||
        pool_enter_driver(self, &scope, &ignored) != SLUICE_OK)
        return false;
    tick this_one = {self, now, self->pages.budget.idle, .depth = affordable_depth(self, quiet)};
    sluice_status status = give_back(&this_one, &ignored);
    driver_leave(&scope);
    return status != SLUICE_OK || this_one.any_free || this_one.depth == SURVEY_QUICK ||
           has_loose_ends(self);
}

bool pool_tick(pool *self, uint64_t now) {
    lock_acquire(&self->lock);
    if (!self->dormant || self->owners->next) { /* a graph's death cannot take the lock to say so */
        collect_dead_graphs(self);
        collect_ended_owners(self);
        bool quiet = self->streams.uses == self->uses_at_last_tick;
        self->uses_at_last_tick = self->streams.uses;
        bool has_work = could_give_back(self);
        if (has_work) {
            quiet &= !drain_caches(self, false);
            has_work = tick_with_driver(self, now, quiet);
        }
        collect_ended_owners(self);
        quiet &= self->streams.uses == self->uses_at_last_tick;
        /* Closed caches send the next free through the pool, which wakes the thread. */
        self->dormant = !has_work && quiet && !(could_give_back(self) && drain_caches(self, true));
    }
    bool awake = !self->dormant;
    lock_release(&self->lock);
    return awake;
}
