/* The calls on blocks, as the other public functions use them. */
#ifndef SLUICE_API_BLOCKS_H
#define SLUICE_API_BLOCKS_H

#include "api/check.h"
#include "observe/trace.h"
#include "process/background.h"
#include "scope/calls.h"

/* The trace and the control socket, which start with the background thread. */
extern const background_service observers;

/* If so, every allocation and free must take the general way. */
static inline bool calls_are_watched(void) {
    return check_is_on() || trace_is_on();
}

/* The device's pool, which is started if need be. */
sluice_status start_device(int device, pool **started, failure *why);

/* The whole of a public call that allocates. `wish` may have size 0, and any alignment. */
sluice_status allocate_or_report(void **ptr, order wish, int device);

/* Gives SLUICE_INVALID_POINTER, and leaves `why` alone, if the block is not this pool's. */
typedef sluice_status block_call(pool *the_pool, uint64_t address, void *argument, failure *why);

/* Makes the call on the pool that has the caller's block, with the address that the pool knows. */
sluice_status call_on_block(block_call *call, const void *ptr, void *argument, failure *why);

sluice_status describe_block(const void *ptr, sluice_block_info *info, failure *why);

#endif
