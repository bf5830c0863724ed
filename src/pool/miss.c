#include "pool/miss.h"

#include "pool/deterministic.h"
#include "pool/explain.h"
#include "pool/occupy.h"
#include "pool/plan.h"
#include "pool/region.h"
#include "pool/settle.h"
#include "pool/trim.h"

enum { QUIET_RETRIES = 2 };

/* One pass through the steps. Each is tried only if those before it have not taken a block. */
typedef struct attempt {
    pool *pool;
    request *wanted;
    failure *why;
    block *taken;
    bool fits_once_finished;
    bool has_addresses;
} attempt;

typedef sluice_status step(attempt *self);

static sluice_status take(attempt *self, spot place, readiness hardest_page) {
    return occupy(self->pool, self->wanted, place, hardest_page, &self->taken, self->why);
}

static sluice_status take_best(attempt *self, spot_search rules) {
    return take(self, spot_best(self->pool, self->wanted, rules), rules.hardest);
}

static sluice_status catch_up_with_lowered_limit(attempt *self) {
    if (!self->pool->over_limit)
        return SLUICE_OK;
    uint64_t released = 0;
    return trim_to(self->pool, self->pool->pages.budget.limit, &released, self->why);
}

/* A few cached blocks can keep many small pages from being exchanged for a large one. */
static sluice_status drain_caches_beyond_slack(attempt *self) {
    pool *whole = self->pool;
    if (self->wanted->requested >= SMALLEST_LARGE_BLOCK &&
        whole->pages.budget.held + self->wanted->size > target_with(whole, self->wanted))
        drain_caches(whole);
    return SLUICE_OK;
}

/* Own and finished blocks, those that turn out to be finished, and new or moved pages. */
static sluice_status take_usual_spot(attempt *self) {
    spot place;
    TRY(settle_for(self->pool, self->wanted, self->why));
    TRY(spot_usual(self->pool, self->wanted, &place, self->why));
    self->has_addresses = place.region != NULL;
    return take(self, place, READY_ON_OWN_STREAM);
}

static sluice_status take_usual_spot_with_caches_drained(attempt *self) {
    return drain_caches(self->pool) ? take_usual_spot(self) : SLUICE_OK;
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
    uint64_t released = 0;
    TRY(trim_to(self->pool, 0, &released, self->why));
    TRY(release_empty_reservations(self->pool, 0, self->why));
    return take_usual_spot(self);
}

static sluice_status judge(attempt *self, spot place) {
    return fits_once_finished(self->pool, self->wanted, &place, &self->fits_once_finished,
                              self->why);
}

static sluice_status judge_tightest_spot(attempt *self) {
    spot place =
        spot_best(self->pool, self->wanted, (spot_search){READY_AFTER_WAIT, .over_vacated = true});
    self->has_addresses |= place.region != NULL;
    return place.region ? judge(self, place) : SLUICE_OK;
}

static sluice_status replace_empty_segments(attempt *self) {
    pool *whole = self->pool;
    self->has_addresses = true;
    TRY(judge(self, (spot){0}));
    if (!self->fits_once_finished)
        return SLUICE_OK;
    uint64_t released = 0;
    TRY(release_empty_segments(whole, 0, &released, self->why));
    whole->host_waits += released > 0;
    if (self->pool->deterministic)
        return SLUICE_OK; /* the next attempt starts afresh, whenever the segments came free */
    TRY(take_usual_spot(self));
    self->has_addresses = true;
    return self->taken ? SLUICE_OK : judge(self, (spot){0});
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
    TRY(spot_deterministic(self->pool, self->wanted, &place, self->why));
    return take_or_judge(self, place);
}

static sluice_status take_deterministic_tightest_spot(attempt *self) {
    if (self->fits_once_finished)
        return SLUICE_OK;
    return take_or_judge(self, spot_best(self->pool, self->wanted,
                                         (spot_search){READY_AFTER_WAIT, .fewest_missing = false}));
}

static step *const vmm_steps[] = {catch_up_with_lowered_limit,
                                  drain_caches_beyond_slack,
                                  take_usual_spot,
                                  take_usual_spot_with_caches_drained,
                                  take_tightest_spot,
                                  recycle_addresses,
                                  take_pending_blocks_behind_gpu_wait,
                                  take_tightest_spot_behind_gpu_wait,
                                  judge_tightest_spot,
                                  NULL};

static step *const plain_steps[] = {catch_up_with_lowered_limit,
                                    take_usual_spot,
                                    take_usual_spot_with_caches_drained,
                                    take_tightest_spot,
                                    take_tightest_spot_behind_gpu_wait,
                                    replace_empty_segments,
                                    NULL};

static step *const deterministic_vmm_steps[] = {
    catch_up_with_lowered_limit, take_deterministic_spot, take_deterministic_tightest_spot, NULL};

static step *const deterministic_plain_steps[] = {
    catch_up_with_lowered_limit, take_deterministic_spot, take_deterministic_tightest_spot,
    replace_empty_segments, NULL};

static sluice_status run_steps(attempt *self) {
    bool vmm = pool_has_vmm(self->pool);
    step *const *next = vmm ? vmm_steps : plain_steps;
    if (self->pool->deterministic)
        next = vmm ? deterministic_vmm_steps : deterministic_plain_steps;
    for (; *next && !self->taken; next++)
        TRY((*next)(self));
    return SLUICE_OK;
}

static bool is_anything_under_way(const pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (self->streams.timelines[number]->fence_count)
            return true;
    }
    return self->segments_leaving > 0;
}

/* Tries the steps again and again, as long as only unfinished work stands in the way. The last of
 * it may finish in the middle of an attempt, so one with nothing under way is not yet the end. */
static sluice_status run_steps_until_settled(attempt *self, host_wait *wait) {
    for (int quiet_attempts = 0;;) {
        *self = (attempt){self->pool, self->wanted, .why = self->why};
        TRY(run_steps(self));
        if (self->taken)
            return SLUICE_OK;
        quiet_attempts = is_anything_under_way(self->pool) ? 0 : quiet_attempts + 1;
        if (!self->fits_once_finished || quiet_attempts > QUIET_RETRIES)
            return explain_out_of_memory(self->pool, self->wanted, self->has_addresses, self->why);
        if (quiet_attempts == 0) {
            self->pool->host_waits += !wait->nap;
            host_wait_nap(self->pool, wait, "an allocation");
        }
    }
}

sluice_status serve_miss(pool *self, request *wanted, block **taken, failure *why) {
    if (!heap_prepare(&wanted->arena->heap, wanted->timeline->number))
        return FAIL_HOST_MEMORY(why);
    if (wanted->size > self->pages.budget.limit)
        return explain_out_of_memory(self, wanted, true, why);

    attempt latest = {self, wanted, .why = why};
    host_wait wait = {0};
    wanted->timeline->users++;
    sluice_status status = run_steps_until_settled(&latest, &wait);
    host_wait_end(self, &wait);
    if (latest.taken && wanted->near_headroom)
        restore_headroom(self);
    wanted->timeline->users--;
    pool_review_limit(self);
    *taken = latest.taken;
    return status;
}
