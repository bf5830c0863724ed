/* Putting failures into words. For a request that did not fit these are brief, and are shown only
 * if the full report cannot be made. */
#ifndef SLUICE_INSPECT_EXPLAIN_H
#define SLUICE_INSPECT_EXPLAIN_H

#include "pool/state.h"

/* These two need no driver scope. */
__attribute__((cold, noinline)) sluice_status explain_larger_than_card(const pool *self,
                                                                       uint64_t size, failure *why);

__attribute__((cold, noinline)) sluice_status
explain_tag_limit(const pool *self, const request *wanted, failure *why);

/* For a request that has failed with SLUICE_OUT_OF_MEMORY, whatever the cause: gives `why` the
 * pool's state. If that cannot be done, it counts the failure itself. */
__attribute__((cold, noinline)) void attach_shortage(pool *self, const request *wanted,
                                                     failure *why);

/* Says why `address` does not start a live block. False if it is not this pool's at all. It takes
 * the lock itself. */
bool pool_explain_address(pool *self, uint64_t address, failure *why);

#endif
