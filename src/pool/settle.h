/* Catching up with the GPU: learning what has finished, and putting it back to use. */
#ifndef SLUICE_POOL_SETTLE_H
#define SLUICE_POOL_SETTLE_H

#include "pool/state.h"

/* Long work lets hits through after so many pages. */
enum { PAGES_A_BATCH = 128 };

/* Fences and polls the streams, and unmaps the vacated addresses that are done with. Dead graphs
 * aside, it changes no block, so it has no effect on placement. */
sluice_status settle_pages(pool *self, failure *why);

/* The same, but it may let go of the lock. */
sluice_status settle_pages_in_batches(pool *self, failure *why);

typedef enum settle_effort {
    SETTLE_PACED, /* among many blocks, it is mostly settle_pages alone: see pool/pace.h */
    SETTLE_ALL
} settle_effort;

/* settle_pages, and then brings within the request's reach what other streams have finished with
 * or, under `deterministic`, only what they have never used. */
sluice_status settle_for(pool *self, const request *wanted, settle_effort effort, failure *why);

/* For one who lets go of the lock and counts on freed memory to finish or to stay finished: until
 * it calls again, a later free does not merge with that memory and make it pending anew. */
void keep_epochs_apart(pool *self, bool begins);

/* Waiting on the host is done by naps between polls, not inside the driver: it can then end as
 * soon as any stream has got far enough, and be logged while it lasts. Starts all zero. */
typedef struct host_wait {
    uint64_t started, nap;
    bool warned;
} host_wait;

/* Lets go of the lock for a moment. */
void host_wait_nap(pool *self, host_wait *wait, const char *purpose);
void host_wait_end(pool *self, const host_wait *wait);

/* Where each timeline stood at some moment. The caller frees `stamps`. */
typedef struct awaited_fences {
    stamp *stamps;
    unsigned count;
} awaited_fences;

/* Notes every fence or, unless `all`, those that freed memory waits for. */
sluice_status await_fences(const pool *self, bool all, awaited_fences *awaited, failure *why);
bool awaited_have_finished(const pool *self, const awaited_fences *awaited);

/* Waits for the fences that exist now: those that cover `work` or, with NULL, all. */
sluice_status wait_for_fences(pool *self, const stamp_set *work, const char *purpose, failure *why);

/* Whether a wait could still bring memory back. */
bool is_anything_under_way(const pool *self);

#endif
