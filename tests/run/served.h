/* For programs that run under the launcher: what they can learn from Sluice about their memory. */
#ifndef RUN_TESTS_SERVED_H
#define RUN_TESTS_SERVED_H

#include "harness.h"
#include "sluice.h"

/* Under this limit two BIG blocks do not fit, so a second must reuse the first one's memory. */
#define ROOM_FOR_ONE "limit=32MiB"
#define BIG (24 * MIB)

/* It may follow other tests in their process, and finds Sluice empty, under a limit of 1 GiB. */
#define SERVED(function) SHARED(function), .prepare = start_afresh

void start_afresh(void);

bool is_served(CUdeviceptr address);
sluice_stats stats_of(int device);

/* Leaves a BIG block freed on the stream, behind a fill that waits for the gate. */
Gate free_behind_a_gate(CUstream stream);
/* A new BIG block on the stream comes without a wait, and no work behind the gate spoils it. */
void expect_safe_reuse(const Gate *gate, CUstream stream);
/* Once work has finished, the pool's trim leaves nothing held on device 0. */
void expect_all_returns(void);

#endif
