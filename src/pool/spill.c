#include "pool/spill.h"

#include "base/clock.h"
#include "base/log.h"
#include "memory/standby.h"
#include "pool/context.h"
#include "pool/device_wait.h"
#include "pool/host_trial.h"
#include "pool/release.h"
#include "pool/settle.h"

/* The mover may be in the log's callback, and that may be waiting for the caller. */
#define PATIENCE_WITH_MOVER (10 * SECOND)

/* Odd while the mover has host pages that no block needs. The cap is the whole process's. */
static _Atomic uint64_t borrowings;

static void announce_start(const pool *self, uint64_t bytes) {
    log_message(SLUICE_LOG_WARN,
                "device %d is full, and spills %s to host memory, of at most %s; work on that "
                "memory is slower%s",
                self->tier.card.ordinal, size_text(bytes).text, size_text(self->tier.host.cap).text,
                self->deterministic ? ", and placement may now depend on timing" : "");
}

static void announce_stepping_aside(const pool *self) {
    log_message(SLUICE_LOG_WARN,
                "device %d steps aside for another process: as much as that needs goes to host "
                "memory, of at most %s, and comes back when this one has work",
                self->tier.card.ordinal, size_text(self->tier.host.cap).text);
}

static void begin_spilling(pool *self, card_room *room) {
    self->spilling_calls += !room->is_spilling;
    room->is_spilling = true;
}

sluice_status spill_make_spares(pool *self, card_room *room, uint64_t page_size, size_t count,
                                failure *why) {
    begin_spilling(self, room);
    TRY(host_trial_pass_when_idle(self, why));
    host_tier *host = &self->tier.host;
    page *made = NULL;
    lock_release(&self->lock);
    sluice_status status =
        host_tier_make_pages(host, page_size, count, &made, &room->host_bound, why);
    lock_acquire(&self->lock);
    host_tier_add_spares(host, made);
    if (made && !host->is_announced) {
        host->is_announced = true;
        lock_release(&self->lock);
        if (room->takes_turns)
            announce_stepping_aside(self);
        else
            announce_start(self, count * page_size);
        lock_acquire(&self->lock);
    }
    TRY(status);
    return pool_refuse_if_reset(self, why);
}

void spill_begin_borrowing(pool *self, card_room *room) {
    atomic_fetch_add(&borrowings, 1);
    begin_spilling(self, room);
}

void spill_end_borrowing(pool *self, card_room *room) {
    spill_end(self, room);
    atomic_fetch_add(&borrowings, 1);
}

/* Returns whether the mover has given back what it had at `before`, or has taken since. */
static bool await_mover(pool *self, card_room *room, uint64_t before) {
    uint64_t seen = atomic_load(&borrowings);
    if (seen == before && seen % 2 == 0)
        return false;
    spill_end(self, room); /* or the spares would stay */
    lock_release(&self->lock);
    uint64_t deadline = clock_now() + PATIENCE_WITH_MOVER;
    while (seen % 2 && atomic_load(&borrowings) == seen && clock_now() < deadline)
        clock_sleep(MILLISECOND);
    lock_acquire(&self->lock);
    return seen % 2 == 0 || atomic_load(&borrowings) != seen;
}

/* Free host pages usually stay for the loop's next turn, but not at the cost of a failure. */
static sluice_status release_free_host_pages(pool *self, bool *has_released, failure *why) {
    uint64_t before = self->tier.host.held;
    *has_released = false;
    if (!before)
        return SLUICE_OK;
    release_order order = {.reason = FOR_HOST_ROOM};
    TRY(settle_and_release(self, &order, why));
    if (self->tier.host.held >= before) {
        self->host_waits++;
        TRY(streams_have_unfenceable_work(&self->streams) ? wait_for_device(self, why) : SLUICE_OK);
        TRY(wait_for_fences(self, NULL, "an allocation", why));
        TRY(settle_and_release(self, &order, why));
    }
    *has_released = self->tier.host.held < before;
    return SLUICE_OK;
}

/* A request that passes the cap only by the rounding to large pages may still fit on small ones. It
 * is allowed less than it lacks on large pages, so that it looks there. */
static sluice_status spill_on_small_pages(pool *self, card_room *room, uint64_t lacking,
                                          uint64_t missing, bool *has_more, failure *why) {
    const host_tier *host = &self->tier.host;
    uint64_t small = self->small_page;
    size_t spares = host_tier_count_spares(host, small);
    uint64_t allowed =
        min_u64(host_tier_room_under_cap(host) + spares * small, excess(lacking, small));
    size_t count = excess(min_u64(allowed, missing) / small, spares);
    if (!count || lacking - allowed > self->large_page)
        return SLUICE_OK;
    TRY(spill_make_spares(self, room, small, count, why));
    *has_more = !room->host_bound;
    room->spill = *has_more ? max_u64(room->spill, allowed) : room->spill;
    return SLUICE_OK;
}

sluice_status spill_for(pool *self, card_room *room, uint64_t lacking, uint64_t missing,
                        uint64_t page_size, bool *has_more, failure *why) {
    *has_more = false;
    host_tier *host = &self->tier.host;
    if (!host->cap || !lacking)
        return SLUICE_OK;
    uint64_t bytes = round_up(lacking, page_size);
    size_t count =
        excess(min_u64(bytes, missing) / page_size, host_tier_count_spares(host, page_size));
    if (!count && bytes <= room->spill)
        return SLUICE_OK;
    begin_spilling(self, room);
    uint64_t borrowings_before = atomic_load(&borrowings);
    if (count)
        TRY(spill_make_spares(self, room, page_size, count, why));
    *has_more = count && room->host_bound && await_mover(self, room, borrowings_before);
    if (*has_more)
        return pool_refuse_if_reset(self, why);
    /* That may have emptied slots of the caller's own, so it must look again at what it lacks. */
    if (count && room->host_bound) {
        TRY(release_free_host_pages(self, has_more, why));
        return *has_more || page_size == self->small_page || room->host_bound != BOUND_BY_SETTING
                   ? SLUICE_OK
                   : spill_on_small_pages(self, room, lacking, missing, has_more, why);
    }
    room->spill = max_u64(room->spill, bytes);
    *has_more = true;
    return SLUICE_OK;
}

void spill_end(pool *self, card_room *room) {
    failure ignored; /* the tick tries again */
    bool is_last = room->is_spilling && --self->spilling_calls == 0;
    if (is_last && room->takes_turns) {
        host_tier_put_spares_on_standby(&self->tier.host);
        pool_stay_awake(self); /* the tick releases them, even if no page has moved */
    } else if (is_last) {
        (void)host_tier_release_spares(&self->tier.host, &ignored);
    }
    room->is_spilling = false;
    room->spill = 0;
}

void spill_release_standby(pool *self, uint64_t most) {
    if (!standby_bytes(self->tier.card.ordinal))
        return;
    lock_release(&self->lock);
    host_tier_release_standby(self->tier.card.ordinal, most);
    lock_acquire(&self->lock);
}

void spill_announce_end(pool *self) {
    host_tier *host = &self->tier.host;
    if (!host->is_announced || host->held || self->spilling_calls ||
        standby_bytes(self->tier.card.ordinal))
        return;
    host->is_announced = false;
    uint64_t peak = host->peak_held;
    lock_release(&self->lock);
    log_message(SLUICE_LOG_WARN, "device %d no longer spills; the most was %s",
                self->tier.card.ordinal, size_text(peak).text);
    lock_acquire(&self->lock);
}
