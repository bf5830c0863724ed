/* Some cards map host pages that their kernels then cannot use, so a kernel tries one before the
 * first spill. Loading it waits for all the device's work and holds up launches meanwhile. That
 * would never end beside a kernel that waits for a later launch. */
#ifndef SLUICE_POOL_HOST_TRIAL_H
#define SLUICE_POOL_HOST_TRIAL_H

#include "pool/state.h"

/* Both need the lock and a driver scope, and let go of the lock. */

/* For a caller that has drained the device. */
sluice_status host_trial_pass(pool *self, failure *why);

/* Waits a while for the device to be idle. If it stays busy, the pool does without the trial. */
sluice_status host_trial_pass_when_idle(pool *self, failure *why);

#endif
