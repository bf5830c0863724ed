/* Waiting for all the work that the current context has, by ways that leave captures intact, as
 * cuCtxSynchronize does not. The driver makes such a wait before it frees something that it cannot
 * tell the users of. These need a driver scope, and no lock may be held. */
#ifndef SLUICE_DRIVER_CONTEXT_WAIT_H
#define SLUICE_DRIVER_CONTEXT_WAIT_H

#include "driver/driver.h"

/* Works on every driver. Other threads' launches block until it returns, so it never ends if queued
 * work waits for one of those. */
sluice_status context_wait_blocking_launches(failure *why);

/* Other threads' launches go on meanwhile. No document promises that the driver waits here, so the
 * first call tries it, and fails for good if it does not. */
sluice_status context_wait_beside_launches(failure *why);

/* False if that is known to fail. It needs no scope, and does not wait. */
bool context_can_wait_beside_launches(void);

#endif
