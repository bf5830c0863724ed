/* Checked builds count the blocks, regions and tags that the library visits, so that tests can
 * bound a cost without a clock. */
#ifndef SLUICE_BASE_STEPS_H
#define SLUICE_BASE_STEPS_H

#ifdef SLUICE_CHECKED
#include <stdint.h>

void count_step(void);
uint64_t sluice_test_steps(void);
#else
#define count_step() ((void)0)
#endif

#endif
