#include "memory/target.h"

/* slack=auto is tight while the job grows. Bytes that are moved with no growth are likely to be
 * moved again, so they earn a little more. Once as much as its peak has been moved so, the job is a
 * loop, and memory buys it freedom from the driver. */
#define GROWING_SLACK 0.02
#define SLACK_PER_MOVED_BYTE 0.25
#define MOST_EARNED_SLACK 0.07
#define LOOPING_SLACK 0.30

/* A move that leaves its old address unusable pushes later blocks aside, and those need moves too.
 */
enum { MOVES_CAUSED_BY_A_STRANDED_ONE = 3 };

/* A share of a tiny job is less than a page, and its arenas would trade pages for ever. */
enum { LOOPING_EXTRA_PAGES = 2 };

double growing_slack(double slack) {
    return slack < 0 ? GROWING_SLACK : slack;
}

static uint64_t share_of(uint64_t bytes, double share) {
    return (uint64_t)(share * (double)bytes);
}

static uint64_t automatic_slack(const target *self, uint64_t peak_in_use, uint64_t page_size) {
    if (self->churn > peak_in_use)
        return max_u64(share_of(peak_in_use, LOOPING_SLACK), LOOPING_EXTRA_PAGES * page_size);
    uint64_t earned = share_of(self->churn, SLACK_PER_MOVED_BYTE);
    return min_u64(share_of(peak_in_use, GROWING_SLACK) + earned,
                   share_of(peak_in_use, MOST_EARNED_SLACK));
}

uint64_t target_bytes(target *self, double slack, uint64_t in_use, uint64_t page_size) {
    uint64_t peak_in_use = self->peak_in_use = max_u64(self->peak_in_use, in_use);
    if (peak_in_use > self->churn_peak + self->churn_peak / 100) {
        self->churn_peak = peak_in_use;
        self->churn = 0;
    }
    uint64_t extra =
        slack < 0 ? automatic_slack(self, peak_in_use, page_size) : share_of(peak_in_use, slack);
    return max_u64(self->highest_held, peak_in_use + extra);
}

void target_note_stranded(target *self, uint64_t bytes) {
    self->churn += MOVES_CAUSED_BY_A_STRANDED_ONE * bytes;
}

uint64_t target_tightest(const target *self, uint64_t counted_peak) {
    uint64_t peak = max_u64(self->peak_in_use, counted_peak);
    return peak + share_of(peak, GROWING_SLACK);
}

void target_tighten(target *self, uint64_t held) {
    self->highest_held = held;
    self->churn = 0;
}

void target_forget(target *self, uint64_t held) {
    self->highest_held = held;
    if (held < self->peak_in_use)
        *self = (target){.highest_held = held, .peak_in_use = held, .churn_peak = held};
}
