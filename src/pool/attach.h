/* The caches of attached streams. */
#ifndef SLUICE_POOL_ATTACH_H
#define SLUICE_POOL_ATTACH_H

#include "pool/state.h"

/* As owned_timeline. If the stream is attached, the client gets a cache on it too. */
sluice_status contract_timeline(pool *self, CUstream stream, sluice_contract contract,
                                timeline **found, failure *why);

/* Ends the last attachment, and closes the stream's caches. */
void end_attachment(pool *self, timeline *attached);

#endif
