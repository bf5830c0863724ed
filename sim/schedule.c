#include "schedule.h"

#include "entry.h"
#include "sluice_sim.h"
#include "spans.h"

#include <stdlib.h>
#include <string.h>

/* Its ticket is its timeline's id. */
typedef struct Hold {
    Span ticket;
    Timeline *timeline;
} Hold;

static Spans holds;
/* In the order of queueing, which satisfies every dependency. */
static Deferred *deferred;
static Deferred **deferred_end = &deferred;
static bool waits_let_go;
static uint64_t blocked_waits;

uint64_t schedule_hold(Clock *clock) {
    Hold *hold = allocate(sizeof *hold);
    hold->timeline = timeline_create();
    hold->timeline->holding = true;
    hold->ticket = (Span){.start = hold->timeline->id, .end = hold->timeline->id + 1};
    spans_insert(&holds, &hold->ticket);
    clock_tick(clock, hold->timeline);
    return hold->ticket.start;
}

void schedule_defer(Deferred *work, const Clock *clock) {
    clock_merge_holds(&work->holds, clock);
    *deferred_end = work;
    deferred_end = &work->next;
}

static void run_what_is_ready(void) {
    Deferred **link = &deferred;
    while (*link) {
        Deferred *work = *link;
        if (clock_hold(&work->holds)) {
            link = &work->next;
        } else {
            *link = work->next;
            clock_clear(&work->holds);
            work->run_and_free(work);
        }
    }
    deferred_end = link;
    lock_wake();
}

static void let_go(Hold *hold) {
    spans_remove(&holds, &hold->ticket);
    hold->timeline->holding = false;
    timeline_release(hold->timeline);
    free(hold);
}

void schedule_finish(const Clock *clock) {
    if (clock_hold(clock)) {
        for (const Timeline *hold; (hold = clock_hold(clock));)
            let_go(spans_at(&holds, hold->id));
        run_what_is_ready();
    }
    clock_show_host(clock);
}

CUresult host_query(const Clock *clock) {
    REQUIRE(!clock_hold(clock), CUDA_ERROR_NOT_READY);
    clock_show_host(clock);
    return CUDA_SUCCESS;
}

/* No call of the test is waiting then, so the test's holds must stay as it has left them. */
static bool is_the_librarys_watcher(void) {
    char name[16] = "";
    return pthread_getname_np(pthread_self(), name, sizeof name) == 0 &&
           strcmp(name, "sluice-watcher") == 0;
}

void host_wait(const Clock *clock) {
    if (host_query(clock) == CUDA_SUCCESS)
        return;
    bool is_the_tests = !is_the_librarys_watcher();
    blocked_waits += is_the_tests;
    Clock awaited = {0}; /* Other threads may change or destroy the caller's clock. */
    clock_merge(&awaited, clock);
    while (!(waits_let_go && is_the_tests) && clock_hold(&awaited))
        lock_wait();
    schedule_finish(&awaited);
    clock_clear(&awaited);
}

void sluice_sim_go(uint64_t ticket) {
    LOCKED();
    Hold *hold = spans_at(&holds, ticket);
    if (hold) {
        let_go(hold);
        run_what_is_ready();
    }
}

void sluice_sim_go_all(void) {
    LOCKED();
    for (Hold *hold; (hold = spans_first(&holds, 0, UINT64_MAX));)
        let_go(hold);
    run_what_is_ready();
}

void sluice_sim_waits_let_go(bool enabled) {
    LOCKED();
    waits_let_go = enabled;
    lock_wake();
}

void sluice_sim_on_host_wait(void) {
    LOCKED();
    Hold *oldest = spans_first(&holds, 0, UINT64_MAX);
    blocked_waits += oldest != NULL;
    if (oldest && waits_let_go) {
        let_go(oldest);
        run_what_is_ready();
    }
}

uint64_t sluice_sim_blocked_waits(void) {
    LOCKED();
    return blocked_waits;
}
