#include "pages/budget.h"

/* slack=auto is tight while the job grows. Once as much as its peak has been moved with no growth,
 * the job is a loop, and memory buys it freedom from the driver. */
#define GROWING_SLACK 0.03
#define LOOPING_SLACK 0.30

/* A share of a tiny job is less than a page, and its arenas would trade pages for ever. */
enum { LOOPING_EXTRA_PAGES = 2 };

void budget_configure(budget *self, const settings *values, uint64_t card_bytes) {
    amount limit = settings_limit(values, 0);
    self->limit = amount_is_zero(limit) ? NO_LIMIT : amount_bytes(limit, card_bytes);
    self->headroom = values->headroom;
    self->slack = values->slack;
}

void budget_add_held(budget *self, uint64_t bytes) {
    self->held += bytes;
    self->peak_held = max_u64(self->peak_held, self->held);
    self->highest_held = max_u64(self->highest_held, self->held);
}

double budget_growing_slack(const budget *self) {
    return self->slack < 0 ? GROWING_SLACK : self->slack;
}

uint64_t budget_target(budget *self, uint64_t peak_in_use, uint64_t page_size) {
    if (peak_in_use > self->churn_peak + self->churn_peak / 100) {
        self->churn_peak = peak_in_use;
        self->churn = 0;
    }
    bool looping = self->slack < 0 && self->churn > peak_in_use;
    double share = looping ? LOOPING_SLACK : budget_growing_slack(self);
    uint64_t slack = (uint64_t)(share * (double)peak_in_use);
    if (looping)
        slack = max_u64(slack, LOOPING_EXTRA_PAGES * page_size);
    return max_u64(self->highest_held, peak_in_use + slack);
}
