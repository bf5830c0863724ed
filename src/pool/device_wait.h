/* Waiting for all of a device's work, for what no fence covers: the work behind device-wide
 * timelines while no context fence may be recorded, and what a stream queued before an unannounced
 * capture.
 *
 * cuCtxSynchronize would ruin a capture. The waits that spare one block other threads' launches
 * until they end, as cudaFree does, so they are for rare use. */
#ifndef SLUICE_POOL_DEVICE_WAIT_H
#define SLUICE_POOL_DEVICE_WAIT_H

#include "pool/state.h"

/* Waits without the lock. */
sluice_status wait_for_device(pool *self, failure *why);

/* For the background thread, which must not be held up: if the known streams are idle, a
 * short-lived thread, the watcher, makes the wait, and gets a moment to end. It also frees
 * `surplus`, which takes such a wait too. Otherwise that goes back to the pool. */
sluice_status watch_device_if_idle(pool *self, host_chunk *surplus, failure *why);

/* For one who waits for pending memory: whether polling is not enough. */
bool is_wait_for_device_due(const pool *self);

#endif
