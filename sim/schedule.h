/* When work runs, and when the host learns that it has. Only holds delay anything. */
#ifndef SIM_SCHEDULE_H
#define SIM_SCHEDULE_H

#include "clock.h"

/* The first member of a piece of work that has to wait. */
typedef struct Deferred {
    void (*run_and_free)(struct Deferred *work);
    Clock holds;
    struct Deferred *next;
} Deferred;

/* Puts a new hold in the clock, and returns its ticket. */
uint64_t schedule_hold(Clock *clock);
/* Runs the work once the clock's holds are let go. */
void schedule_defer(Deferred *work, const Clock *clock);
/* Lets go the clock's holds, and shows the host its work. */
void schedule_finish(const Clock *clock);

/* Success or CUDA_ERROR_NOT_READY. */
CUresult host_query(const Clock *clock);
/* Gives up the lock while it blocks, so the caller's pointers may be stale afterwards. */
void host_wait(const Clock *clock);

#endif
