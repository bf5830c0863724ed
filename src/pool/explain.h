/* Putting failures into words. For a request that did not fit these are brief, and are shown only
 * if the full report cannot be made. */
#ifndef SLUICE_POOL_EXPLAIN_H
#define SLUICE_POOL_EXPLAIN_H

#include "pool/state.h"

/* These two need no driver scope. */
__attribute__((cold, noinline)) sluice_status explain_larger_than_card(const pool *self,
                                                                       uint64_t size, failure *why);

__attribute__((cold, noinline)) sluice_status
explain_tag_limit(const pool *self, const request *wanted, failure *why);

/* Fails if the request's tag is paused. Needs no driver scope. */
__attribute__((noinline)) sluice_status refuse_if_paused(const request *wanted, failure *why);

sluice_status explain_out_of_memory(pool *self, const request *wanted, bool has_addresses,
                                    failure *why);

/* For a request that has failed with SLUICE_OUT_OF_MEMORY, whatever the cause: gives `why` the
 * pool's state. If that cannot be done, it counts the failure itself. */
__attribute__((cold, noinline)) void attach_shortage(pool *self, const request *wanted,
                                                     failure *why);

#endif
