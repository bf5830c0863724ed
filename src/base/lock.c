#include "base/lock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SPINS = 100 };

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void lock_acquire_contended(lock *self) {
    /* A release is a plain store and load, so it can miss a sleeper that has only just arrived.
     * The timeout bounds what that costs. */
    const struct timespec missed_wake_up = {.tv_nsec = 1000000};
    for (;;) {
        for (int spin = 0; spin < SPINS; spin++) {
            if (!atomic_load_explicit(&self->taken, memory_order_relaxed) &&
                !atomic_exchange_explicit(&self->taken, 1, memory_order_acquire))
                return;
            relax();
        }
        atomic_store(&self->has_sleepers, true);
        syscall(SYS_futex, &self->taken, FUTEX_WAIT_PRIVATE, 1, &missed_wake_up, NULL, 0);
    }
}

void lock_wake_sleepers(lock *self) {
    atomic_store(&self->has_sleepers, false);
    syscall(SYS_futex, &self->taken, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void lock_yield(lock *self) {
    lock_release(self);
    /* Or this thread would be the first to take it again. */
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    lock_acquire(self);
}

#ifdef SLUICE_CHECKED
static _Thread_local unsigned held_of_rank[RANK_COUNT];

void lock_note_acquire(const lock *self) {
    bool may_repeat = self->rank == RANK_CACHE && held_of_rank[RANK_POOL];
    for (int rank = self->rank + may_repeat; rank < RANK_COUNT; rank++)
        CHECK(held_of_rank[rank] == 0);
    held_of_rank[self->rank]++;
}

void lock_note_release(const lock *self) {
    CHECK(held_of_rank[self->rank] > 0);
    held_of_rank[self->rank]--;
}

void lock_check_none_held(void) {
    for (int rank = 0; rank < RANK_COUNT; rank++)
        CHECK(held_of_rank[rank] == 0);
}
#endif
