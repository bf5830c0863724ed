/* Time, behind a hook so that the simulated driver can own it. */
#ifndef SLUICE_BASE_CLOCK_H
#define SLUICE_BASE_CLOCK_H

#include <stdint.h>

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

typedef struct clock_hooks {
    /* Told of each sleep that waits for the GPU. May be NULL. */
    void (*on_host_wait)(void);
} clock_hooks;

/* Only while no device is in use. */
void clock_set_hooks(clock_hooks hooks);

/* Nanoseconds from some fixed moment. */
uint64_t clock_now(void);

void clock_sleep_for_gpu(uint64_t duration);

#endif
