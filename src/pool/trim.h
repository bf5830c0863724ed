/* Giving memory back. Releasing a segment lets go of the lock. */
#ifndef SLUICE_POOL_TRIM_H
#define SLUICE_POOL_TRIM_H

#include "pool/survey.h"

/* Which of the free memory to release, and how much. */
typedef struct release_rule {
    uint64_t keep;  /* it stops once no more than this is held */
    uint64_t floor; /* pages below this become spares, and a reserved segment stays */
    survey_depth depth;
    bool avoid_stall; /* leaves the segments from cuMemAlloc, since cuMemFree waits for the GPU */
    /* Either may be NULL: then a page or segment is released if it is finished. */
    bool (*wants_page)(const pool *self, const free_run *run, size_t slot, const void *context);
    bool (*wants_segment)(const region *empty, const void *context); /* asked if it is finished */
    bool (*is_worth_waiting)(const pool *self, const void *context); /* NULL: it always is */
    const void *context;
    size_t *pages_left; /* it stops when this has counted down to 0; or NULL */
} release_rule;

/* These add the bytes that went back to *released. */
sluice_status release_free_memory(pool *self, const release_rule *rule, uint64_t *released,
                                  failure *why);

/* Catches up with the GPU, and releases what is free and finished. */
sluice_status trim_by(pool *self, const release_rule *rule, uint64_t *released, failure *why);
sluice_status trim_to(pool *self, uint64_t keep, failure *why);

/* Trims again and again until the frees made so far have finished, or `patience` has run out. */
sluice_status trim_and_wait(pool *self, const release_rule *rule, uint64_t patience,
                            uint64_t *released, failure *why);

/* What may be held if the card is to have its headroom, or NO_LIMIT if it has. */
sluice_status headroom_ceiling(const pool *self, uint64_t *ceiling, failure *why);

/* Releases finished pages while the card has less than the headroom free, as far as it can. */
void restore_headroom(pool *self);

/* Releases what is finished while more than the limit is held, as far as it can. */
void trim_toward_limit(pool *self);

/* The bytes that would still be held if all pending work finished and everything was trimmed. What
 * lies under [start, end) in `except`, which may be NULL, counts as staying. */
sluice_status count_staying(const pool *self, const region *except, uint64_t start, uint64_t end,
                            uint64_t *bytes, failure *why);

/* Frees the pinned chunks that hold nothing, without the lock. */
void release_host_chunks(pool *self, unsigned last_account);

#endif
