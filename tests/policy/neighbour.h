/* Another process on device 0, which takes memory from the driver when asked. Simulated processes
 * do not share a card, so there the simulator's own neighbour stands in. */
#ifndef SLUICE_POLICY_NEIGHBOUR_H
#define SLUICE_POLICY_NEIGHBOUR_H

#include <stdbool.h>
#include <stdint.h>

/* It forks, so it must come before the driver starts. */
void neighbour_start(void);

/* Whether it could take this much more. A real one overwrites what it takes. */
bool neighbour_takes(uint64_t bytes);

/* Frees what it took last. */
void neighbour_gives_back(void);

/* Returns once all its memory is free. */
void neighbour_stop(void);

#endif
