/* How much may be held. Pure arithmetic. */
#ifndef SLUICE_PAGES_BUDGET_H
#define SLUICE_PAGES_BUDGET_H

#include "driver/card.h"

#define NO_LIMIT UINT64_MAX

typedef struct budget {
    bool fixed;        /* the policy: fixed, or else dynamic */
    uint64_t reserved; /* goes back only on an explicit trim or pause */
    uint64_t limit, headroom, idle;
    double slack;
    uint64_t held;
    uint64_t peak_held;    /* as reported, so it can be reset */
    uint64_t highest_held; /* ever */
    /* Bytes moved or exchanged since the peak of in use was `churn_peak`. */
    uint64_t churn, churn_peak;
} budget;

/* Fails, and changes nothing, if the settings contradict each other. */
sluice_status budget_configure(budget *self, const settings *values, const card *gpu, failure *why);

/* Which policy is in force on the card, and why. */
bool policy_is_fixed(const settings *values, const card *gpu, const char **reason);

void budget_add_held(budget *self, uint64_t bytes);

/* How far `held` can grow at all. */
static inline uint64_t budget_room(const budget *self, uint64_t card_free) {
    return min_u64(excess(self->limit, self->held), card_free);
}

/* The slack of a job that is still growing, as a share. */
double budget_growing_slack(const budget *self);

/* Tells the budget the peak of in use, the request in hand included, and returns how much it is
 * content to hold rather than move pages. */
uint64_t budget_target(budget *self, uint64_t peak_in_use, uint64_t page_size);

/* How far `held` can grow within `target`, leaving the card its headroom. */
static inline uint64_t budget_easy_room(const budget *self, uint64_t target, uint64_t card_free) {
    return min_u64(excess(target, self->held),
                   budget_room(self, excess(card_free, self->headroom)));
}

#endif
