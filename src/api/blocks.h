/* The calls on blocks, as the other public functions use them. */
#ifndef SLUICE_API_BLOCKS_H
#define SLUICE_API_BLOCKS_H

#include "scope/calls.h"

/* The device's pool, which is started if need be. */
sluice_status start_device(int device, pool **started, failure *why);

/* `wish` may have size 0, and any alignment. */
sluice_status allocate_block(void **ptr, order wish, int device, failure *why);

#endif
