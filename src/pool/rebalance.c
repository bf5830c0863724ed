#include "pool/rebalance.h"

#include "base/clock.h"
#include "base/log.h"
#include "memory/migrate.h"
#include "pool/context.h"
#include "pool/extents.h"
#include "pool/host_trial.h"
#include "pool/release.h"
#include "pool/settle.h"
#include "pool/spill.h"
#include "pool/survey.h"
#include "pool/trades.h"

#include <inttypes.h>
#include <stdlib.h>

bool pool_may_need_rebalancing(pool *self, uint64_t *spilled) {
    *spilled = 0;
    if (!self->tier.host.cap)
        return false;
    lock_acquire(&self->lock);
    *spilled = self->tier.host.held;
    bool may_need = *spilled || tier_is_over_limit(&self->tier);
    lock_release(&self->lock);
    return may_need;
}

bool pool_stays_aside(pool *self) {
    lock_acquire(&self->lock);
    bool stays = self->is_aside && !tier_is_over_limit(&self->tier);
    lock_release(&self->lock);
    return stays;
}

typedef struct job {
    pool *pool;
    uint64_t for_neighbour; /* bytes that are to leave the card, whatever the limit */
    move_plan plan;
    size_t next_out, next_in;
    card_room room;
    CUstream stream;
    size_t moved;
    uint64_t moved_bytes;
    uint64_t left_unmapped; /* an address, or 0 */
} job;

static sluice_status card_room_left(job *self, uint64_t *bytes, failure *why) {
    const tier *the_tier = &self->pool->tier;
    TRY(tier_measure(the_tier, &self->room, why));
    *bytes = excess(tier_capacity(the_tier, self->room, 0), the_tier->held - the_tier->spare_bytes);
    return SLUICE_OK;
}

/* Free pages above the limit are the tick's to release. */
static sluice_status make_plan(job *self, const trade_terms *terms, failure *why) {
    pool *the_pool = self->pool;
    move_wish wish = {self->for_neighbour, .terms = terms};
    if (!wish.too_much && tier_is_over_limit(&the_pool->tier)) {
        TRY(count_staying(the_pool, NULL, 0, 0, &wish.too_much, why));
        wish.too_much = excess(wish.too_much, the_pool->tier.policy.limit);
        if (!wish.too_much)
            return SLUICE_OK;
    }
    TRY(card_room_left(self, &wish.room, why));
    if (!wish.too_much && !terms && wish.room < the_pool->small_page)
        return SLUICE_OK;
    return plan_moves(the_pool, wish, &self->plan) ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}

/* Making host pages is ten times slower than filling them, so it is done with the gate open. A page
 * that comes to the card leaves its host page to the next that goes, if they are of one size. */
static sluice_status make_host_pages(job *self, uint64_t page_size, failure *why) {
    size_t leaving = 0;
    size_t coming = 0;
    for (size_t i = 0; i < self->plan.to_host.count; i++)
        leaving += self->plan.to_host.items[i].page_size == page_size;
    for (size_t i = 0; i < self->plan.to_card.count; i++)
        coming += self->plan.to_card.items[i].page_size == page_size;
    size_t count = min_u64(leaving, excess(leaving, coming) + PAGES_MIGRATED_AT_ONCE);
    for (; count; count /= 2) {
        TRY(spill_make_spares(self->pool, &self->room, page_size, count, why));
        if (!self->room.host_bound)
            break;
    }
    return SLUICE_OK;
}

/* The plan is from before the gate was closed, so each slot is looked at again. */
static bool find_slot(const pool *self, const candidate *wanted, bool is_on_host, slot_ref *place) {
    region *the_region = region_at(self, wanted->address);
    if (!the_region || the_region->backing != BACKING_PAGES ||
        slot_size(&the_region->table) != wanted->page_size)
        return false;
    *place = (slot_ref){&the_region->table, slot_at(&the_region->table, wanted->address)};
    return may_migrate(the_region, place->slot, is_on_host);
}

/* Whichever pages are left without a slot go back to their tiers. */
static sluice_status finish_batch(job *self, migration *batch, size_t count, failure *why) {
    tier *the_tier = &self->pool->tier;
    bool to_host = count && batch[0].page->on_host;
    sluice_status status = migrate(the_tier, self->stream, batch, count, why);
    failure ignored; /* the page then stays as a spare */
    for (const migration *each = batch; each < batch + count; each++) {
        bool has_moved = each->page->on_host != to_host;
        if (each->is_left_unmapped)
            self->left_unmapped = slot_address(each->place.table, each->place.slot);
        self->moved += has_moved;
        self->moved_bytes += has_moved ? each->page->size : 0;
        if (each->page->on_host)
            host_tier_keep_spare(&the_tier->host, each->page);
        else
            (void)tier_return_page(the_tier, each->page, the_tier->policy.reserved, &ignored);
    }
    tier_raise_peaks(the_tier);
    return status;
}

static sluice_status send_batch_out(job *self, failure *why) {
    host_tier *host = &self->pool->tier.host;
    migration batch[PAGES_MIGRATED_AT_ONCE] = {0};
    size_t count = 0;
    for (; self->next_out < self->plan.to_host.count && count < PAGES_MIGRATED_AT_ONCE;
         self->next_out++) {
        const candidate *next = &self->plan.to_host.items[self->next_out];
        if (count && next->page_size != batch[0].page->size)
            break;
        if (!find_slot(self->pool, next, false, &batch[count].place))
            continue;
        batch[count].page = host_tier_take_spare(host, next->page_size);
        if (!batch[count].page)
            break;
        count++;
    }
    return finish_batch(self, batch, count, why);
}

static sluice_status bring_batch_in(job *self, failure *why) {
    uint64_t room = 0;
    TRY(card_room_left(self, &room, why));
    migration batch[PAGES_MIGRATED_AT_ONCE] = {0};
    size_t count = 0;
    for (; self->next_in < self->plan.to_card.count && count < PAGES_MIGRATED_AT_ONCE;
         self->next_in++) {
        const candidate *next = &self->plan.to_card.items[self->next_in];
        if ((count + 1) * next->page_size > room ||
            (count && next->page_size != batch[0].page->size))
            break;
        if (!find_slot(self->pool, next, true, &batch[count].place))
            continue;
        if (tier_take_page(&self->pool->tier, next->page_size, &batch[count].page, why))
            break; /* a neighbour has taken the room */
        count++;
    }
    return finish_batch(self, batch, count, why);
}

/* The lock is held throughout, although the copies are waited for. Whoever wants it could launch
 * nothing anyway, and no other work is on the device. */
static sluice_status move_pages(job *self, failure *why) {
    pool *the_pool = self->pool;
    TRY(pool_refuse_if_reset(the_pool, why));
    TRY(settle_pages(the_pool, why));
    TRY(copy_stream_open(&self->stream, why));
    sluice_status status = SLUICE_OK;
    for (size_t before = SIZE_MAX;
         status == SLUICE_OK && before != self->next_out + self->next_in;) {
        before = self->next_out + self->next_in;
        status = send_batch_out(self, why);
        if (status == SLUICE_OK)
            status = bring_batch_in(self, why);
    }
    copy_stream_close(self->stream);
    the_pool->renewals += self->moved > 0;
    the_pool->tier.moved += self->moved;
    pool_stay_awake(the_pool);
    return status;
}

static bool close_gate(pool *self, const gate_calls *gate) {
    lock_release(&self->lock);
    bool is_closed = gate->close();
    lock_acquire(&self->lock);
    return is_closed;
}

/* The trial may need the loader's lock, so the gate is closed but not locked. */
static sluice_status pass_trial(pool *self, const gate_calls *gate, failure *why) {
    if (self->tier.host.is_past_trial || !close_gate(self, gate))
        return SLUICE_OK;
    sluice_status status = host_trial_pass(self, why);
    gate->open();
    return status;
}

static bool has_plan(const job *self) {
    return self->plan.to_host.count + self->plan.to_card.count > 0;
}

static sluice_status carry_out(job *self, const gate_calls *gate, failure *why) {
    pool *the_pool = self->pool;
    const host_tier *host = &the_pool->tier.host;
    TRY(pass_trial(the_pool, gate, why));
    if (!host->is_past_trial)
        return SLUICE_OK;
    TRY(make_host_pages(self, the_pool->large_page, why));
    if (the_pool->small_page != the_pool->large_page)
        TRY(make_host_pages(self, the_pool->small_page, why));
    /* With the host full nothing can be traded, but pages can still come to the room there is. */
    if (!host->spares && self->plan.to_host.count && self->plan.to_card.count) {
        self->plan.to_host.count = self->plan.to_card.count = 0;
        TRY(make_plan(self, NULL, why));
    }
    bool can_move = self->plan.to_host.count ? host->spares != NULL : has_plan(self);
    if (!can_move || !close_gate(the_pool, gate))
        return SLUICE_OK;
    sluice_status status = gate->lock() ? move_pages(self, why) : SLUICE_OK;
    gate->open();
    return status;
}

static sluice_status trade(job *self, const gate_calls *gate, move_aim aim, failure *why) {
    /* Heat counts crossings of the link, and a trade costs about three. */
    static const trade_terms roughly = {4, 2};
    static const trade_terms closely = {1.3F, 0.5F};
    const trade_terms *terms = aim == TRADE_THE_HOTTEST ? &roughly : &closely;
    TRY(make_plan(self, aim == KEEP_TO_THE_ROOM || aim == COME_BACK ? NULL : terms, why));
    if (!has_plan(self))
        return SLUICE_OK;
    spill_begin_borrowing(self->pool, &self->room);
    sluice_status status = carry_out(self, gate, why);
    spill_end_borrowing(self->pool, &self->room);
    return status;
}

/* The device is drained, so the fences that the first turn records have passed by the second. */
static sluice_status release_free_pages(job *self, failure *why) {
    pool *the_pool = self->pool;
    TRY(pool_refuse_if_reset(the_pool, why)); /* the lock was let go while the gate closed */
    for (int turn = 0; turn < 2; turn++) {
        TRY(settle_and_release(the_pool, &(release_order){.reason = FOR_HOST_ROOM}, why));
        TRY(tier_measure(&the_pool->tier, &self->room, why));
        uint64_t keep =
            excess(tier_capacity(&the_pool->tier, self->room, 0), the_pool->tier.host.held);
        TRY(release(the_pool, &(release_order){FOR_HEADROOM, .keep = keep}, why));
        lock_release(&the_pool->lock);
        clock_sleep(MILLISECOND);
        lock_acquire(&the_pool->lock);
        TRY(pool_refuse_if_reset(the_pool, why));
    }
    return SLUICE_OK;
}

/* In a running loop no free page is ever idle or known to be finished, so they are released behind
 * the gate. */
static sluice_status bring_all_back(job *self, const gate_calls *gate, failure *why) {
    if (!close_gate(self->pool, gate))
        return FAIL(why, SLUICE_INVALID_STATE, "the gate did not close");
    spill_begin_borrowing(self->pool, &self->room);
    sluice_status status = release_free_pages(self, why);
    if (status == SLUICE_OK)
        status = make_plan(self, NULL, why);
    if (status == SLUICE_OK && has_plan(self) && gate->lock())
        status = move_pages(self, why);
    gate->open();
    spill_end_borrowing(self->pool, &self->room);
    return status;
}

static rebalancing run(job *self, const gate_calls *gate, move_aim aim) {
    pool *the_pool = self->pool;
    failure ignored; /* the program's own next call meets any lasting error */
    driver_scope scope;
    if (!card_is_active(&the_pool->tier.card) || pool_lock_and_enter(the_pool, &scope, &ignored))
        return NOTHING_TO_MOVE;
    sluice_status status = aim == BRING_ALL_BACK && !tier_is_over_limit(&the_pool->tier)
                               ? bring_all_back(self, gate, &ignored)
                               : trade(self, gate, aim, &ignored);
    if (self->for_neighbour && self->moved)
        the_pool->is_aside = true;
    (void)pool_leave_and_unlock(the_pool, &scope, status);
    if (self->left_unmapped)
        log_message(SLUICE_LOG_ERROR,
                    "the driver will map neither page of a move at 0x%" PRIx64
                    " on device %d, so work on that address will fault",
                    self->left_unmapped, the_pool->tier.card.ordinal);
    free(self->plan.to_host.items);
    free(self->plan.to_card.items);
    if (status != SLUICE_OK || (has_plan(self) && !self->moved))
        return PAGES_COULD_NOT_MOVE;
    return self->moved ? PAGES_HAVE_MOVED : NOTHING_TO_MOVE;
}

rebalancing pool_rebalance(pool *self, const gate_calls *gate, move_aim aim) {
    return run(&(job){self, .room.takes_turns = aim == COME_BACK}, gate, aim);
}

uint64_t pool_send_out(pool *self, const gate_calls *gate, uint64_t bytes) {
    job work = {self, bytes, .room.takes_turns = true};
    (void)run(&work, gate, KEEP_TO_THE_ROOM);
    return work.moved_bytes;
}
