/* Which device an address was last allocated on, so that with several a free need not take the lock
 * of a pool that it has nothing to do with. Only a guess: addresses share entries. */
#ifndef SLUICE_PROCESS_ADDRESS_HINTS_H
#define SLUICE_PROCESS_ADDRESS_HINTS_H

#include "process/process.h"

void address_hint_set(uint64_t address, int device);

/* The pool to ask first. NULL only if none is in use. */
pool *address_hint_pool(uint64_t address);

#endif
