/* What a call means under a contract that is stronger than stream order. */
#ifndef SLUICE_SCOPE_CONTRACT_H
#define SLUICE_SCOPE_CONTRACT_H

#include "scope/calls.h"
#include "scope/capture.h"

/* These programs never promised to announce their captures or to stay in one context, so a request
 * asks the driver one question even of an attached stream. True if there is nothing to note. It
 * needs neither the lock nor a driver scope. */
bool is_ordinary_call(const pool *self, CUstream stream);

/* As identify_caller, for a request. Its `line` is device-wide, also in a capture. */
sluice_status identify_client(pool *self, const driver_scope *scope, const order *wish, caller *who,
                              failure *why);

/* It takes the lock itself; include/sluice.h has its contract. */
sluice_status notice_capture(pool *self, CUstream stream, failure *why);

#endif
