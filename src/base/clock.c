#include "base/clock.h"

#include "base/lock.h"

#include <time.h>

static clock_hooks hooked;

void clock_set_hooks(clock_hooks hooks) {
    hooked = hooks;
}

uint64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void clock_sleep_for_gpu(uint64_t duration) {
    lock_check_none_held();
    if (hooked.on_host_wait)
        hooked.on_host_wait();
    struct timespec span = {(time_t)(duration / SECOND), (long)(duration % SECOND)};
    nanosleep(&span, NULL);
}
