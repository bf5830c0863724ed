/* How much a tier is content to hold rather than move pages. Pure arithmetic. A `slack` is the
 * setting: a share, or negative for auto. */
#ifndef SLUICE_MEMORY_TARGET_H
#define SLUICE_MEMORY_TARGET_H

#include "base/size.h"

typedef struct target {
    uint64_t highest_held, peak_in_use; /* the second as misses have seen it */
    /* Bytes moved or exchanged since the peak of in use was `churn_peak`. */
    uint64_t churn, churn_peak;
} target;

/* The slack of a job that is still growing, as a share. */
double growing_slack(double slack);

/* `in_use` includes the request in hand. */
uint64_t target_bytes(target *self, double slack, uint64_t in_use, uint64_t page_size);

/* Bytes that were moved from addresses which serve nobody until the next wait for the device. */
void target_note_stranded(target *self, uint64_t bytes);

/* What the job's peak needs, but for what its blocks trap. The counter's peak is exact, but the
 * program may have reset it. */
uint64_t target_tightest(const target *self, uint64_t counted_peak);

/* A neighbour has been given memory, so any slack must be earned anew. */
void target_tighten(target *self, uint64_t held);

/* Memory has been given back for good, so a higher peak than `held` is no guide any more. */
void target_forget(target *self, uint64_t held);

#endif
