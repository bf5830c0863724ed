/* Contexts that nobody has reported to other_contexts.h: one that is older than a late install(),
 * say, or any in a program that has no preload library. Their streams may use a block all the same.
 * They can only be counted, so neither their handles nor their devices are known.
 *
 * One may be reported at any time, so look for these first, and visit the known ones afterwards.
 * `devices` has a bit for each device whose contexts matter, and may be 0. No lock may be held. */
#ifndef SLUICE_ORDER_HIDDEN_CONTEXTS_H
#define SLUICE_ORDER_HIDDEN_CONTEXTS_H

#include "driver/driver.h"

/* For one who sees every call that makes a context. Nothing is counted then. */
void hidden_contexts_expect_none(bool expects_none);

/* Fails if there may be one. */
sluice_status hidden_contexts_rule_out(uint64_t devices, failure *why);

/* Waits for their work, and blocks launches meanwhile. It fails if there is one and the driver is
 * too old to wait for it. `primary` is any live primary context, for the driver scope. */
sluice_status hidden_contexts_wait(uint64_t devices, CUcontext primary, failure *why);

#endif
