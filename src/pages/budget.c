#include "pages/budget.h"

/* slack=auto is tight while the job grows. Bytes that are moved with no growth are likely to be
 * moved again, so they earn a little more. Once as much as its peak has been moved so, the job is a
 * loop, and memory buys it freedom from the driver. */
#define GROWING_SLACK 0.02
#define SLACK_PER_MOVED_BYTE 0.25
#define MOST_EARNED_SLACK 0.07
#define LOOPING_SLACK 0.30

/* A share of a tiny job is less than a page, and its arenas would trade pages for ever. */
enum { LOOPING_EXTRA_PAGES = 2 };

bool policy_is_fixed(const settings *values, const card *gpu, const char **reason) {
    bool has_limit = !amount_is_zero(settings_limit(values, gpu->ordinal));
    if (values->policy != POLICY_AUTO)
        *reason =
            values->policy == POLICY_FIXED ? "policy=fixed was set" : "policy=dynamic was set";
    else if (gpu->has_vmm)
        *reason = "the back end can defragment";
    else
        *reason = has_limit ? "the back end cannot defragment, and a limit is set"
                            : "the back end cannot defragment, but no limit is set";
    return values->policy == POLICY_FIXED ||
           (values->policy == POLICY_AUTO && !gpu->has_vmm && has_limit);
}

sluice_status budget_configure(budget *self, const settings *values, const card *gpu,
                               failure *why) {
    amount given = settings_limit(values, gpu->ordinal);
    uint64_t limit = amount_is_zero(given) ? NO_LIMIT : amount_bytes(given, gpu->total);
    if (self->fixed && limit == NO_LIMIT)
        return FAIL(why, SLUICE_INVALID_SETTING,
                    "the policy of device %d is fixed, which needs a limit, such as limit=50%%",
                    gpu->ordinal);
    self->limit = limit;
    self->reserved =
        self->fixed ? limit : min_u64(amount_bytes(values->prealloc, gpu->total), limit);
    self->idle = values->idle;
    self->headroom = values->headroom;
    self->slack = values->slack;
    return SLUICE_OK;
}

void budget_add_held(budget *self, uint64_t bytes) {
    self->held += bytes;
    self->peak_held = max_u64(self->peak_held, self->held);
    self->highest_held = max_u64(self->highest_held, self->held);
}

double budget_growing_slack(const budget *self) {
    return self->slack < 0 ? GROWING_SLACK : self->slack;
}

static uint64_t share_of(uint64_t bytes, double share) {
    return (uint64_t)(share * (double)bytes);
}

static uint64_t automatic_slack(const budget *self, uint64_t peak_in_use, uint64_t page_size) {
    if (self->churn > peak_in_use)
        return max_u64(share_of(peak_in_use, LOOPING_SLACK), LOOPING_EXTRA_PAGES * page_size);
    uint64_t earned = share_of(self->churn, SLACK_PER_MOVED_BYTE);
    return min_u64(share_of(peak_in_use, GROWING_SLACK) + earned,
                   share_of(peak_in_use, MOST_EARNED_SLACK));
}

uint64_t budget_target(budget *self, uint64_t peak_in_use, uint64_t page_size) {
    if (peak_in_use > self->churn_peak + self->churn_peak / 100) {
        self->churn_peak = peak_in_use;
        self->churn = 0;
    }
    uint64_t slack = self->slack < 0 ? automatic_slack(self, peak_in_use, page_size)
                                     : share_of(peak_in_use, self->slack);
    return max_u64(self->highest_held, peak_in_use + slack);
}
