#include "gaps.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The library sleeps for just this long in a gap, and nowhere else. */
enum { NANOSECONDS_IN_A_GAP = 50000 };

enum { ATTEMPTS = 200 };

static struct {
    void (*action)(stream s);
    stream on;
    atomic_uint left, used;
} plan;

static _Thread_local bool is_acting;

static void *act(void *unused) {
    is_acting = true;
    card_enter(0);
    plan.action(plan.on);
    return unused;
}

/* Stands in for the C library's. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved */
int nanosleep(const struct timespec *span, struct timespec *rest) {
    if (!span->tv_sec && span->tv_nsec == NANOSECONDS_IN_A_GAP && !is_acting && plan.left) {
        plan.left--;
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, act, NULL), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        plan.used++;
    }
    return (int)syscall(SYS_nanosleep, span, rest);
}

void in_gaps(unsigned count, void (*action)(stream s), stream s) {
    plan.action = action;
    plan.on = s;
    plan.used = 0;
    plan.left = count;
}

unsigned gaps_used(void) {
    plan.left = 0;
    return plan.used;
}

static void *keep_asking_for_the_lock(void *done) {
    prctl(PR_SET_TIMERSLACK, 1); /* or a nap would outlast a batch */
    while (!atomic_load((atomic_bool *)done)) {
        CHECK_OK(sluice_reset_peaks(0));
        nanosleep(&(struct timespec){.tv_nsec = 5000}, NULL);
    }
    return NULL;
}

void beside_a_waiter(bool (*attempt)(stream s), stream s) {
    atomic_bool done = false;
    pthread_t waiter;
    CHECK_EQ(pthread_create(&waiter, NULL, keep_asking_for_the_lock, &done), 0);
    bool has_met = false;
    for (int count = 0; count < ATTEMPTS && !has_met; count++)
        has_met = attempt(s);
    atomic_store(&done, true);
    CHECK_EQ(pthread_join(waiter, NULL), 0);
    if (!has_met)
        test_skip("the machine is too busy to run two threads side by side");
}

void *take(size_t size, stream s) {
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, size, 0, s.handle));
    return ptr;
}

void give(void *ptr, stream s) {
    CHECK_OK(sluice_free(ptr, s.handle));
}

static void *between_holes[HOLES];

void punch_holes(stream s) {
    static void *holes[HOLES];
    for (size_t i = 0; i < HOLES; i++) {
        holes[i] = take(512, s);
        between_holes[i] = take(512, s);
    }
    for (size_t i = 0; i < HOLES; i++)
        give(holes[i], s);
}

/* Every other hole is merged away while it still names the next in its bin. Calls take turns in
 * which those are, so that in one of two a survey has stopped at such a hole. */
void free_between_holes(stream s) {
    static size_t calls;
    calls++;
    for (size_t pass = 0; pass < 2; pass++) {
        for (size_t i = HOLES; i-- > 0;) {
            if ((i + pass + calls) % 2)
                give(between_holes[i], s);
        }
    }
}
