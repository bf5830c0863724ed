#include "pool/miss.h"

#include "pool/caches.h"
#include "pool/deterministic.h"
#include "pool/detour.h"
#include "pool/device_wait.h"
#include "pool/freeze.h"
#include "pool/hit.h"
#include "pool/occupy.h"
#include "pool/owner.h"
#include "pool/region.h"
#include "pool/release.h"
#include "pool/share.h"
#include "pool/spill.h"
#include "pool/supply.h"

/* One pass through the steps. Each is tried only if those before it have not taken a block. */
typedef struct attempt {
    pool *pool;
    request *wanted;
    failure *why;
    block *taken;
    settle_effort effort;
    bool fits_once_finished;
    uint64_t lacking, missing; /* bytes, at the last spot judged: of the card, and of its pages */
    bool has_addresses;
    bool made_room; /* so the next attempt may follow at once */
} attempt;

typedef sluice_status step(attempt *self);

static sluice_status take(attempt *self, spot place, readiness hardest_page) {
    return occupy(self->pool, self->wanted, place, hardest_page, &self->taken, self->why);
}

static sluice_status take_best(attempt *self, spot_search rules) {
    if (self->wanted->cannot_wait && rules.hardest == READY_AFTER_WAIT)
        return SLUICE_OK;
    return take(self, spot_best(self->pool, self->wanted, rules), rules.hardest);
}

/* Streams that take turns would keep taking one block from each other, with a fence each time.
 * Where there is memory to spare beside it, each gets a block of its own. */
static sluice_status take_unused_end_of_anothers_block(attempt *self) {
    arena *the_arena = self->wanted->arena;
    if (!the_arena->is_cached || self->wanted->cannot_wait || is_look_due(self->pool, self->wanted))
        return SLUICE_OK;
    share_never_used(&the_arena->heap, self->wanted->timeline->number);
    self->taken = take_hit(self->pool, self->wanted);
    return SLUICE_OK;
}

static sluice_status find_usual_spot(attempt *self, spot *place) {
    TRY(settle_for(self->pool, self->wanted, self->effort, self->why));
    return spot_usual(self->pool, self->wanted, place, self->why);
}

/* cudaFree waits for the device, so a program that was written for it never holds what it has
 * freed. Here that wait is put off until a request would take more memory than it needs. */
static sluice_status wait_rather_than_grow(attempt *self) {
    pool *the_pool = self->pool;
    request *wanted = self->wanted;
    if (wanted->timeline != the_pool->streams.anywhere || wanted->has_waited_for_device)
        return SLUICE_OK;
    TRY(settle_for(the_pool, wanted, SETTLE_PACED, self->why));
    self->taken = take_hit(the_pool, wanted);
    const timeline *freed_on = the_pool->streams.unknown;
    if (self->taken || freed_on->wanted <= freed_on->finished ||
        the_pool->tier.held + wanted->size <= target_with(the_pool, wanted))
        return SLUICE_OK;
    wanted->has_waited_for_device = true;
    self->effort = SETTLE_ALL;
    the_pool->host_waits++;
    return wait_for_device(the_pool, self->why);
}

/* A few cached blocks can keep many small pages from being exchanged for a large one. */
static bool needs_large_pages_beyond_slack(const attempt *self, spot place) {
    pool *the_pool = self->pool;
    return self->wanted->requested >= SMALL_BLOCK_BOUND && place.region &&
           place.region->backing == BACKING_PAGES &&
           page_table_missing(&place.region->table, place.start, place.end) &&
           the_pool->tier.held + self->wanted->size > target_with(the_pool, self->wanted);
}

/* Own and finished blocks, those that turn out to be finished, and new or moved pages. */
static sluice_status take_usual_spot(attempt *self) {
    spot place;
    TRY(find_usual_spot(self, &place));
    if (needs_large_pages_beyond_slack(self, place) && drain_caches(self->pool, false))
        TRY(find_usual_spot(self, &place));
    self->has_addresses |= place.region != NULL;
    return take(self, place, READY_ON_OWN_STREAM);
}

static sluice_status take_usual_spot_with_nothing_skipped(attempt *self) {
    self->effort = SETTLE_ALL;
    return drain_caches(self->pool, false) || self->pool->sharing.has_skipped
               ? take_usual_spot(self)
               : SLUICE_OK;
}

static sluice_status take_tightest_spot(attempt *self) {
    return take_best(self, (spot_search){READY_ON_OWN_STREAM, .fewest_missing = false});
}

static sluice_status take_pending_blocks_behind_gpu_wait(attempt *self) {
    return take_best(self, (spot_search){READY_AFTER_WAIT, .fewest_missing = true});
}

static sluice_status take_tightest_spot_behind_gpu_wait(attempt *self) {
    return take_best(self, (spot_search){READY_AFTER_WAIT, .fewest_missing = false});
}

static sluice_status recycle_addresses(attempt *self) {
    if (self->has_addresses)
        return SLUICE_OK;
    pool *the_pool = self->pool;
    TRY(settle_and_release(the_pool, &(release_order){.reason = FOR_ADDRESSES}, self->why));
    TRY(release_empty_regions(the_pool, true, self->why));
    TRY(refuse_if_paused(self->wanted->account, self->why));
    return take_usual_spot(self);
}

static sluice_status judge(attempt *self, spot place) {
    TRY(fits_once_finished(self->pool, self->wanted, place, &self->fits_once_finished, self->why));
    if (place.region && place.region->backing == BACKING_PAGES) {
        const page_table *table = &place.region->table;
        self->lacking = self->wanted->lacking;
        self->missing = page_table_missing(table, place.start, place.end) * slot_size(table);
    }
    return SLUICE_OK;
}

static sluice_status judge_tightest_spot(attempt *self) {
    spot place = spot_best(self->pool, self->wanted,
                           (spot_search){READY_AFTER_HOST_WAIT, .over_vacated = true});
    self->has_addresses |= place.region != NULL;
    return place.region ? judge(self, place) : SLUICE_OK;
}

static sluice_status judge_new_segment(attempt *self) {
    pool *the_pool = self->pool;
    if (!self->fits_once_finished && self->wanted->arena->backing == BACKING_LOAN) {
        request loan = *self->wanted;
        loan.arena = &the_pool->untagged.owner->arenas[CLASS_LARGE];
        loan.alignment = BLOCK_ALIGNMENT;
        loan.size = region_least_segment(the_pool, self->wanted);
        self->fits_once_finished =
            spot_best(the_pool, &loan,
                      (spot_search){READY_AFTER_HOST_WAIT, .fewest_missing = false})
                .region != NULL;
    }
    self->fits_once_finished |= is_loan_coming_back(the_pool);
    return self->fits_once_finished ? SLUICE_OK : judge(self, (spot){0});
}

static sluice_status make_room(attempt *self, release_reason reason, uint64_t keep) {
    pool *the_pool = self->pool;
    release_order order = {reason, .keep = keep};
    uint64_t stalls = the_pool->stalling_frees;
    TRY(settle_and_release(the_pool, &order, self->why));
    the_pool->host_waits += the_pool->stalling_frees != stalls;
    self->made_room = order.released > 0;
    return SLUICE_OK;
}

/* cuMemFree waits for the GPU, so it comes last. */
static sluice_status release_empty_segments(attempt *self) {
    if (!self->fits_once_finished || (pool_has_vmm(self->pool) && !self->pool->shared))
        return SLUICE_OK;
    bool is_in_segment = self->wanted->arena->backing == BACKING_MEM_ALLOC;
    return make_room(self, is_in_segment ? FOR_TRIM : FOR_ROOM_IN_SEGMENTS, 0);
}

/* A shared block's memory is never used again, since others may still know its address. */
static sluice_status take_new_segment(attempt *self) {
    bool is_stable = self->wanted->arena->backing == BACKING_HANDLE;
    TRY(make_room(self, is_stable ? FOR_STABLE_BLOCK : FOR_SHAREABLE_BLOCK, 0));
    TRY(refuse_if_paused(self->wanted->account, self->why));
    self->made_room = false;
    spot place;
    TRY(spot_in_new_region(self->pool, self->wanted, &place, self->why));
    return take(self, place, READY_FINISHED);
}

static sluice_status release_what_a_segment_needs(attempt *self) {
    uint64_t capacity = tier_capacity(&self->pool->tier, self->wanted->room, 0);
    return self->fits_once_finished
               ? make_room(self, FOR_TRIM, excess(capacity, self->wanted->size))
               : SLUICE_OK;
}

/* Under `deterministic` only finished pages move, since vacated addresses would alter placement. So
 * a spot that will fit is waited for, and not passed over. */
static sluice_status take_or_judge(attempt *self, spot place) {
    self->has_addresses |= place.region != NULL;
    TRY(take(self, place, READY_FINISHED));
    return place.region && !self->taken ? judge(self, place) : SLUICE_OK;
}

static sluice_status take_deterministic_spot(attempt *self) {
    spot place;
    TRY(settle_pages(self->pool, self->why));
    TRY(spot_deterministic(self->pool, self->wanted, &place, &self->fits_once_finished, self->why));
    TRY(timeline_poll(self->wanted->timeline, self->why)); /* what it took over may be finished */
    return take_or_judge(self, place);
}

static sluice_status take_deterministic_tightest_spot(attempt *self) {
    if (self->fits_once_finished)
        return SLUICE_OK;
    spot place = spot_best(self->pool, self->wanted,
                           (spot_search){READY_AFTER_HOST_WAIT, .fewest_missing = false});
    return take_or_judge(self, place);
}

static sluice_status take_hit_in_other_arena(attempt *self) {
    self->taken = detour_hit(self->pool, self->wanted);
    return SLUICE_OK;
}

static sluice_status take_spot_in_other_arena(attempt *self) {
    return self->fits_once_finished ? SLUICE_OK
                                    : detour_miss(self->pool, self->wanted, &self->taken,
                                                  &self->fits_once_finished, self->why);
}

/* clang-format off */
static step *const paged_steps[] = {
    take_hit_in_other_arena,
    take_unused_end_of_anothers_block,
    wait_rather_than_grow,
    take_usual_spot,
    take_usual_spot_with_nothing_skipped,
    take_tightest_spot,
    recycle_addresses,
    take_pending_blocks_behind_gpu_wait,
    take_tightest_spot_behind_gpu_wait,
    judge_tightest_spot,
    take_spot_in_other_arena,
    release_empty_segments,
    NULL};

static step *const segment_steps[] = {
    wait_rather_than_grow,
    take_usual_spot,
    take_usual_spot_with_nothing_skipped,
    take_tightest_spot,
    take_tightest_spot_behind_gpu_wait,
    judge_tightest_spot,
    judge_new_segment,
    release_empty_segments,
    NULL};

static step *const deterministic_paged_steps[] = {
    take_deterministic_spot,
    take_deterministic_tightest_spot,
    take_spot_in_other_arena,
    release_empty_segments,
    NULL};

static step *const deterministic_segment_steps[] = {
    take_deterministic_spot,
    take_deterministic_tightest_spot,
    judge_new_segment,
    release_empty_segments,
    NULL};

static step *const shared_steps[] = {
    take_new_segment,
    judge_new_segment,
    release_what_a_segment_needs,
    NULL};
/* clang-format on */

static step *const *steps_for(const pool *self, const request *wanted) {
    bool deterministic = is_deterministic(self, wanted);
    if (wanted->arena->owner == self->shared)
        return shared_steps;
    if (wanted->arena->backing == BACKING_PAGES)
        return deterministic ? deterministic_paged_steps : paged_steps;
    return deterministic ? deterministic_segment_steps : segment_steps;
}

static sluice_status run_steps(attempt *self) {
    if (tier_is_over_limit(&self->pool->tier))
        trim_toward_limit(self->pool);
    for (step *const *next = steps_for(self->pool, self->wanted); *next && !self->taken; next++) {
        /* A step may have let go of the lock. */
        TRY(refuse_if_paused(self->wanted->account, self->why));
        TRY((*next)(self));
    }
    return SLUICE_OK;
}

/* Another thread's pause has frozen pages that it is about to give up. */
static bool is_pause_under_way(const pool *self) {
    for (unsigned number = 0; self->in_transition && number < self->account_count; number++) {
        if (self->accounts[number]->paused)
            return !pthread_equal(self->transition_thread, pthread_self());
    }
    return false;
}

/* A request that is hopeless, as those of a search for the largest batch are, must not cost a graph
 * its blocks. */
static bool may_fit_without_kept_blocks(const attempt *self) {
    const request *wanted = self->wanted;
    return usage_known(&self->pool->usage) + wanted->requested <=
           tier_capacity(&self->pool->tier, wanted->room, 0);
}

/* If it would fit and yet no wait has helped, as in a capture, the pending memory is not counted
 * on.
 */
static sluice_status spill(attempt *self, bool *try_again) {
    request *wanted = self->wanted;
    uint64_t lacking = self->lacking + (self->fits_once_finished ? self->missing : 0);
    return spill_for(self->pool, &wanted->room, lacking, self->missing, wanted->arena->page_size,
                     try_again, self->why);
}

/* The full report replaces these words, unless it cannot be made. */
static sluice_status refuse(const pool *self, const request *wanted, bool has_addresses,
                            failure *why) {
    failure_set(why, SLUICE_OUT_OF_MEMORY,
                "out of memory on device %d: cannot allocate %s, with %s held",
                self->tier.card.ordinal, size_text(wanted->requested).text,
                size_text(self->tier.held).text);
    why->lacks_addresses = !has_addresses;
    return SLUICE_OUT_OF_MEMORY;
}

/* Tries the steps again and again, as long as only unfinished work stands in the way. */
static sluice_status run_steps_until_settled(attempt *self, supply_wait *wait) {
    for (bool try_again = true; try_again;) {
        *self = (attempt){self->pool, self->wanted, self->why,
                          .has_addresses = self->wanted->arena->backing != BACKING_PAGES};
        TRY(run_steps(self));
        if (self->taken)
            return SLUICE_OK;
        if (self->made_room)
            continue;
        if (is_pause_under_way(self->pool))
            host_wait_nap(self->pool, &wait->naps, "an allocation");
        else
            TRY(wait_for_supply(self->pool, wait, self->fits_once_finished, "an allocation",
                                &try_again, self->why));
        self->wanted->has_waited_for_device |= wait->device_waits > 0;
        if (!try_again && !self->fits_once_finished)
            TRY(ask_neighbours(self->pool, wait, &self->wanted->room,
                               self->lacking ? self->lacking : self->wanted->lacking, &try_again,
                               self->why));
        if (!try_again) {
            TRY(spill(self, &try_again));
            wait->quiet_attempts = 0;
        }
        if (!try_again && !self->fits_once_finished && may_fit_without_kept_blocks(self))
            try_again = let_go_of_kept_blocks(self->pool, self->wanted);
    }
    return refuse(self->pool, self->wanted, self->has_addresses, self->why);
}

sluice_status serve_miss(pool *self, request *wanted, block **taken, failure *why) {
    if (!heap_prepare(&wanted->arena->heap, wanted->timeline->number))
        return FAIL_HOST_MEMORY(why);
    if (excess(wanted->size, self->tier.host.cap) > self->tier.policy.limit)
        return refuse(self, wanted, true, why);

    attempt latest = {self, wanted, .why = why};
    supply_wait wait = {0};
    owner *the_owner = wanted->arena->owner;
    timeline *line = wanted->timeline;
    the_owner->users++;
    line->users++;
    sluice_status status = run_steps_until_settled(&latest, &wait);
    spill_end(self, &wanted->room);
    host_wait_end(self, &wait.naps);
    self->host_waits += wait.device_waits + (wait.naps.nap > 0);
    line->users--;
    the_owner->users--;
    owner_adapt(self, the_owner, latest.taken, tier_capacity(&self->tier, wanted->room, 0));
    pool_stay_awake(self);
    *taken = latest.taken;
    return status;
}
