/* Waiting for all of a device's work, for what no fence covers: the work behind device-wide
 * timelines while no context fence may be recorded, and what a stream queued before an unannounced
 * capture.
 *
 * The driver has only blocking calls for that. So a short-lived thread, the watcher, makes the call
 * and then declares that work finished. To the rest of the pool it is one more fence to poll. */
#ifndef SLUICE_POOL_DEVICE_WAIT_H
#define SLUICE_POOL_DEVICE_WAIT_H

#include "pool/state.h"

/* Starts the watcher if there is such work, and it can wait without holding up the program. */
void watch_device(pool *self);

/* For the background thread, when pages are due to go back. If the only wait that this driver has
 * blocks launches, it is made while the known streams are idle. `surplus` is pinned memory to free
 * afterwards, which blocks them too; until then it goes back to the pool. It gives the wait a
 * moment to end, without the lock. */
sluice_status watch_device_for_release(pool *self, host_chunk *surplus, failure *why);

/* Waits without the lock. Captures stay intact. */
sluice_status wait_for_device(pool *self, const char *purpose, failure *why);

/* For one who waits for pending memory: whether polling is not enough. */
bool is_wait_for_device_due(const pool *self);

/* Whether a graph pool whose graphs have died stays frozen until such a wait. */
bool has_stranded_graph_pool(const pool *self);

#endif
