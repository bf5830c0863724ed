#include "base/steps.h"

#include <stdatomic.h>

#ifdef SLUICE_CHECKED
static atomic_uint_least64_t steps;

/* Threads may lose each other's steps, which is better than slowing every test down. */
void count_step(void) {
    atomic_store_explicit(&steps, atomic_load_explicit(&steps, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

uint64_t sluice_test_steps(void) {
    return atomic_load(&steps);
}
#endif
