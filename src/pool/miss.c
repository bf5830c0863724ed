#include "pool/miss.h"

#include "pool/deterministic.h"
#include "pool/device_wait.h"
#include "pool/explain.h"
#include "pool/hit.h"
#include "pool/kept.h"
#include "pool/occupy.h"
#include "pool/plan.h"
#include "pool/region.h"
#include "pool/reservation.h"
#include "pool/settle.h"
#include "pool/trim.h"

/* One pass through the steps. Each is tried only if those before it have not taken a block. */
typedef struct attempt {
    pool *pool;
    request *wanted;
    failure *why;
    block *taken;
    bool fits_once_finished;
    bool has_addresses;
    bool made_room; /* so the next attempt may follow at once */
} attempt;

typedef sluice_status step(attempt *self);

/* Where no context fence is recorded, each move leaves its old mapping until the next wait for the
 * device. Beyond this many the pool grows instead, as the client's own allocator would. */
enum { MOST_VACATED = 4096 };

static bool may_move_unfinished_pages(const attempt *self) {
    return !self->wanted->cannot_wait && (!self->wanted->timeline->is_device_wide ||
                                          self->pool->pages.vacated.count < MOST_VACATED);
}

static sluice_status take(attempt *self, spot place, readiness hardest_page) {
    return occupy(self->pool, self->wanted, place,
                  may_move_unfinished_pages(self) ? hardest_page : READY_FINISHED, &self->taken,
                  self->why);
}

static sluice_status wait_for_all_work(attempt *self) {
    self->wanted->has_waited_for_device = true;
    self->pool->host_waits++;
    return wait_for_device(self->pool, self->why);
}

static sluice_status take_best(attempt *self, spot_search rules) {
    if (self->wanted->cannot_wait && rules.hardest == READY_AFTER_WAIT)
        return SLUICE_OK;
    return take(self, spot_best(self->pool, self->wanted, rules), rules.hardest);
}

/* Streams that take turns would keep taking one block from each other, with a fence each time.
 * Where there is memory to spare beside it, each gets a block of its own. */
static sluice_status take_unused_end_of_anothers_block(attempt *self) {
    arena *home = self->wanted->arena;
    if (!home->is_cached || self->wanted->cannot_wait || is_look_due(self->pool, home))
        return SLUICE_OK;
    share_never_used(&home->heap, self->wanted->timeline->number);
    self->taken = take_hit(self->pool, self->wanted);
    return SLUICE_OK;
}

static sluice_status find_usual_spot(attempt *self, spot *place) {
    TRY(settle_for(self->pool, self->wanted, self->why));
    return spot_usual(self->pool, self->wanted, place, self->why);
}

/* cudaFree waits for the device, so a program that was written for it never holds what it has
 * freed. Here that wait is put off until a request would take more memory than it needs. */
static sluice_status wait_rather_than_grow(attempt *self) {
    pool *whole = self->pool;
    request *wanted = self->wanted;
    if (wanted->timeline != whole->streams.anywhere || wanted->has_waited_for_device)
        return SLUICE_OK;
    TRY(settle_for(whole, wanted, self->why));
    self->taken = take_hit(whole, wanted);
    const timeline *freed_on = whole->streams.unknown;
    if (self->taken || freed_on->wanted <= freed_on->finished ||
        whole->pages.budget.held + wanted->size <= target_with(whole, wanted))
        return SLUICE_OK;
    return wait_for_all_work(self);
}

/* A few cached blocks can keep many small pages from being exchanged for a large one. */
static bool needs_large_pages_beyond_slack(const attempt *self, spot place) {
    pool *whole = self->pool;
    return self->wanted->requested >= SMALLEST_LARGE_BLOCK && place.region &&
           region_has_pages(place.region) &&
           page_table_missing(&place.region->table, place.start, place.end) &&
           whole->pages.budget.held + self->wanted->size > target_with(whole, self->wanted);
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

static sluice_status take_usual_spot_with_caches_drained(attempt *self) {
    return drain_caches(self->pool, false) ? take_usual_spot(self) : SLUICE_OK;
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
    pool *whole = self->pool;
    uint64_t released = 0;
    release_rule all_pages = {
        .floor = whole->pages.budget.reserved, .depth = SURVEY_THOROUGH, .avoid_stall = true};
    TRY(trim_by(whole, &all_pages, &released, self->why));
    TRY(release_empty_reservations(whole, true, self->why));
    TRY(refuse_if_paused(self->wanted, self->why));
    return take_usual_spot(self);
}

static sluice_status judge(attempt *self, spot place) {
    return fits_once_finished(self->pool, self->wanted, &place, &self->fits_once_finished,
                              self->why);
}

static sluice_status judge_tightest_spot(attempt *self) {
    spot place = spot_best(self->pool, self->wanted,
                           (spot_search){READY_AFTER_HOST_WAIT, .over_vacated = true});
    self->has_addresses |= place.region != NULL;
    return place.region ? judge(self, place) : SLUICE_OK;
}

static sluice_status judge_new_segment(attempt *self) {
    pool *whole = self->pool;
    if (!self->fits_once_finished && borrows_its_regions(whole, self->wanted->arena)) {
        request loan = *self->wanted;
        loan.arena = &whole->untagged.home->large;
        loan.alignment = BLOCK_ALIGNMENT;
        loan.size = region_least_segment(whole, self->wanted);
        self->fits_once_finished =
            spot_best(whole, &loan, (spot_search){READY_AFTER_HOST_WAIT, .fewest_missing = false})
                .region != NULL;
    }
    self->fits_once_finished |= is_loan_coming_back(whole);
    return self->fits_once_finished ? SLUICE_OK : judge(self, (spot){0});
}

static bool is_no_page(const pool *self, const free_run *run, size_t slot, const void *context) {
    (void)self, (void)run, (void)slot, (void)context;
    return false;
}

static sluice_status release_by(attempt *self, release_rule rule) {
    pool *whole = self->pool;
    uint64_t released = 0;
    uint64_t stalls = whole->stalling_frees;
    TRY(trim_by(whole, &rule, &released, self->why));
    whole->host_waits += whole->stalling_frees != stalls;
    self->made_room = released > 0;
    return SLUICE_OK;
}

/* cuMemFree waits for the GPU, so it comes last. */
static sluice_status release_empty_segments(attempt *self) {
    pool *whole = self->pool;
    if (!self->fits_once_finished || (pool_has_vmm(whole) && !whole->shared))
        return SLUICE_OK;
    const budget *means = &whole->pages.budget;
    bool keeps_reservation = pool_has_vmm(whole) || borrows_its_regions(whole, self->wanted->arena);
    return release_by(self, (release_rule){.floor = keeps_reservation ? means->reserved : 0,
                                           .wants_page = is_no_page});
}

static bool is_shared(const region *empty, const void *shared_owner) {
    return owner_of(empty) == shared_owner;
}

/* A shared block's memory is never used again, since others may still know its address. */
static sluice_status take_new_segment(attempt *self) {
    pool *whole = self->pool;
    TRY(release_by(self, (release_rule){.floor = whole->pages.budget.reserved,
                                        .avoid_stall = pool_has_vmm(whole) &&
                                                       self->wanted->arena->kind == ARENA_STABLE,
                                        .wants_page = is_no_page,
                                        .wants_segment = is_shared,
                                        .context = whole->shared}));
    TRY(refuse_if_paused(self->wanted, self->why));
    self->made_room = false;
    spot place;
    TRY(spot_in_new_region(whole, self->wanted, &place, self->why));
    return take(self, place, READY_FINISHED);
}

static sluice_status release_what_a_segment_needs(attempt *self) {
    const budget *means = &self->pool->pages.budget;
    uint64_t card_free = 0;
    if (!self->fits_once_finished)
        return SLUICE_OK;
    TRY(request_card_free(self->pool, self->wanted, &card_free, self->why));
    uint64_t keep = excess(min_u64(means->limit, means->held + card_free), self->wanted->size);
    return release_by(self, (release_rule){.keep = keep, .depth = SURVEY_THOROUGH});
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

/* clang-format off */
static step *const paged_steps[] = {
    take_unused_end_of_anothers_block,
    wait_rather_than_grow,
    take_usual_spot,
    take_usual_spot_with_caches_drained,
    take_tightest_spot,
    recycle_addresses,
    take_pending_blocks_behind_gpu_wait,
    take_tightest_spot_behind_gpu_wait,
    judge_tightest_spot,
    release_empty_segments,
    NULL};

static step *const segment_steps[] = {
    wait_rather_than_grow,
    take_usual_spot,
    take_usual_spot_with_caches_drained,
    take_tightest_spot,
    take_tightest_spot_behind_gpu_wait,
    judge_tightest_spot,
    judge_new_segment,
    release_empty_segments,
    NULL};

static step *const deterministic_paged_steps[] = {
    take_deterministic_spot,
    take_deterministic_tightest_spot,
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
    bool deterministic = self->deterministic && !wanted->cannot_wait;
    if (wanted->arena->kind == ARENA_PAGED)
        return deterministic ? deterministic_paged_steps : paged_steps;
    if (wanted->arena->kind == ARENA_SEGMENTS)
        return deterministic ? deterministic_segment_steps : segment_steps;
    return shared_steps;
}

static sluice_status run_steps(attempt *self) {
    if (self->pool->over_limit)
        trim_toward_limit(self->pool);
    for (step *const *next = steps_for(self->pool, self->wanted); *next && !self->taken; next++) {
        /* A step may have let go of the lock. */
        TRY(refuse_if_paused(self->wanted, self->why));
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

static void nap(pool *self, host_wait *wait) {
    self->host_waits += !wait->nap;
    host_wait_nap(self, wait, "an allocation");
}

static bool needs_wait_for_all_work(const attempt *self) {
    if (self->fits_once_finished)
        return is_wait_for_device_due(self->pool);
    return !self->wanted->has_waited_for_device && has_stranded_graph_pool(self->pool);
}

/* A request that is hopeless, as those of a search for the largest batch are, must not cost a graph
 * its blocks. */
static bool may_fit_without_kept_blocks(const attempt *self) {
    const request *wanted = self->wanted;
    return usage_known(&self->pool->usage) + wanted->requested <= wanted->capacity;
}

/* Tries the steps again and again, as long as only unfinished work stands in the way.  */
static sluice_status run_steps_until_settled(attempt *self, host_wait *wait) {
    for (int quiet_attempts = 0;;) {
        *self = (attempt){self->pool, self->wanted, self->why,
                          .has_addresses = self->wanted->arena->kind != ARENA_PAGED};
        TRY(run_steps(self));
        if (self->taken)
            return SLUICE_OK;
        if (self->made_room)
            continue;
        if (is_pause_under_way(self->pool)) {
            nap(self->pool, wait);
            continue;
        }
        if (needs_wait_for_all_work(self)) {
            TRY(wait_for_all_work(self));
            continue;
        }
        if (!self->fits_once_finished && may_fit_without_kept_blocks(self) &&
            let_go_of_kept_blocks(self->pool, self->wanted))
            continue;
        quiet_attempts = is_anything_under_way(self->pool) ? 0 : quiet_attempts + 1;
        if (!self->fits_once_finished || quiet_attempts > QUIET_RETRIES)
            return explain_out_of_memory(self->pool, self->wanted, self->has_addresses, self->why);
        if (quiet_attempts == 0)
            nap(self->pool, wait);
    }
}

sluice_status serve_miss(pool *self, request *wanted, block **taken, failure *why) {
    if (!heap_prepare(&wanted->arena->heap, wanted->timeline->number))
        return FAIL_HOST_MEMORY(why);
    if (wanted->size > self->pages.budget.limit)
        return explain_out_of_memory(self, wanted, true, why);

    attempt latest = {self, wanted, .why = why};
    host_wait wait = {0};
    owner *home = wanted->arena->owner;
    home->users++;
    wanted->timeline->users++;
    sluice_status status = run_steps_until_settled(&latest, &wait);
    host_wait_end(self, &wait);
    wanted->timeline->users--;
    home->users--;
    pool_stay_awake(self);
    pool_review_limit(self);
    *taken = latest.taken;
    return status;
}
