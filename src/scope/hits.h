/* The usual calls on attached streams, when all goes well. They explain no failure, and make no
 * driver call but for is_ordinary_call: if they decline, nothing has changed, and the calls of
 * scope/calls.h take over. */
#ifndef SLUICE_SCOPE_HITS_H
#define SLUICE_SCOPE_HITS_H

#include "pool/pool.h"

/* An address, or 0. `default_tag` may be NULL, and need not have been checked. */
uint64_t scope_try_alloc(pool *self, uint64_t size, CUstream stream, const char *default_tag,
                         sluice_contract contract);

bool scope_try_free(pool *self, uint64_t address, CUstream stream);

#endif
