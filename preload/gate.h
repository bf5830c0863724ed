/* The gate: a shared lock around every driver call that could touch memory. See base/gate.h. It
 * exists only under the launcher, and only if `spill` was set when the program first reached for
 * the driver. */
#ifndef SLUICE_PRELOAD_GATE_H
#define SLUICE_PRELOAD_GATE_H

#include "real.h"

bool gate_exists(void);

/* As the session opens: hands the gate to the library. */
void gate_offer(void);

/* The program has a way round it, so it never closes again. */
void gate_distrust(const char *cause);

/* The drain would not cover its work. */
#define GATE_MISSES_A_CONTEXT "a context that is not a primary one"

/* Before a call that queues work enters. */
void gate_await_turn(void);

/* These nest, and do nothing if there is no gate. */
void gate_enter(void);
void gate_leave(void);

static inline void gate_leave_scope(const bool *unused) {
    (void)unused;
    gate_leave();
}

/* Holds the gate open to the end of the scope. */
#define INSIDE_GATE()                                                                              \
    gate_enter();                                                                                  \
    const bool is_inside __attribute__((cleanup(gate_leave_scope), unused)) = true

/* For a call inside the gate. One that is made within another is not sampled. */
bool gate_is_sampling(void);
void gate_note_missed_use(void);

/* How often it has been closed to move live pages, for the benchmark. Not a public interface. */
uint64_t sluice_preload_gate_moves(void);

#endif
