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

uint64_t clock_policy_now(void) {
    return hooked.now ? hooked.now() : clock_now();
}

bool clock_listen(void (*listener)(void)) {
    if (hooked.set_listener)
        hooked.set_listener(listener);
    return hooked.set_listener != NULL;
}

void clock_sleep(uint64_t duration) {
    lock_check_none_held();
    struct timespec span = {(time_t)(duration / SECOND), (long)(duration % SECOND)};
    nanosleep(&span, NULL);
}

void clock_sleep_for_gpu(uint64_t duration) {
    if (hooked.on_host_wait)
        hooked.on_host_wait();
    clock_sleep(duration);
}
