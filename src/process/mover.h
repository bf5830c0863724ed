/* The thread that moves live pages between the cards and the host. It runs only while some pool has
 * spilled, is over its limit or is to step aside, and only if the preload library has given it a
 * gate. */
#ifndef SLUICE_PROCESS_MOVER_H
#define SLUICE_PROCESS_MOVER_H

#include "base/gate.h"
#include "pool/pool.h"

/* Once, before any pool has spilled. The calls must live until the exit. */
void mover_set_gate(const gate_calls *gate);

bool mover_can_move(bool checks_blocks);

/* For the background thread. `pools` is the list of those in use, and lives as long. Returns
 * whether the mover is wanted, and so the next tick too. */
bool mover_start_if_wanted(_Atomic(pool *) const *pools, bool checks_blocks);

/* At exit, before the driver is closed: no address may be left without its page. */
void mover_stop(void);
bool mover_is_stopping(void);

#endif
