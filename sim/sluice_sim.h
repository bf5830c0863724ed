/* A test's controls over the simulated driver. All may be called from any thread. */
#ifndef SLUICE_SIM_H
#define SLUICE_SIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct CUstream_st;

/* X(return type, name, (parameters)), so that a test can load them with dlsym. */
#define SLUICE_SIM_CONTROLS(X)                                                                     \
    /* Queues work that stays unfinished, with all behind it, until its ticket is let go. */       \
    X(uint64_t, sluice_sim_hold, (struct CUstream_st * stream))                                    \
    X(void, sluice_sim_go, (uint64_t ticket))                                                      \
    X(void, sluice_sim_go_all, (void))                                                             \
    /* If set, a host wait lets go the holds that it depends on. Otherwise it blocks. */           \
    X(void, sluice_sim_waits_let_go, (bool enabled))                                               \
    /* Set at first, as on a real driver: cuMemFreeHost and a module's load hold up launches. */   \
    X(void, sluice_sim_waits_block_launches, (bool enabled))                                       \
    /* For a caller that waits by polling: one pause of it. It lets go the oldest hold, if waits   \
     * do. */                                                                                      \
    X(void, sluice_sim_on_host_wait, (void))                                                       \
    /* Calls so far of one driver function, or with NULL of all. */                                \
    X(uint64_t, sluice_sim_calls, (const char *name))                                              \
    X(uint64_t, sluice_sim_calls_of_thread, (void))                                                \
    /* Host waits so far that found their work unfinished. */                                      \
    X(uint64_t, sluice_sim_blocked_waits, (void))                                                  \
    /* Fails the nth call from now (1 is next; 0 disarms) of one function, or with NULL any. */    \
    X(void, sluice_sim_fail, (const char *name, uint64_t nth, int error))                          \
    X(bool, sluice_sim_failure_fired, (void))                                                      \
    /* Physical bytes that this process holds on a device: now, and the most so far. */            \
    X(uint64_t, sluice_sim_held, (int device))                                                     \
    X(uint64_t, sluice_sim_peak_held, (int device))                                                \
    /* Sets how much of the card another process holds. False if that much is not free. */         \
    X(bool, sluice_sim_neighbour, (int device, uint64_t bytes))                                    \
    /* From now on cuMemGetInfo reports this much more as free than can be had. */                 \
    X(void, sluice_sim_overstate_free, (int device, uint64_t bytes))                               \
    /* What host pages have left of the host's memory, and in `total` all of it. */                \
    X(uint64_t, sluice_sim_host_memory, (uint64_t * total))                                        \
    /* The bytes of the host pages that are mapped at more than one address. */                    \
    X(uint64_t, sluice_sim_host_mapped_twice, (void))                                              \
    /* Of all devices. The real driver shows that by a thread for each. */                         \
    X(unsigned, sluice_sim_count_contexts, (void))                                                 \
    X(uint64_t, sluice_sim_live_events, (void))                                                    \
    /* The size of the handle or segment mapped at an address, or 0; `start` may be NULL. */       \
    X(uint64_t, sluice_sim_mapping_at, (uint64_t address, uint64_t * start))                       \
    /* A kernel faults: the context's work ends, and its calls fail until it is reset. */          \
    X(void, sluice_sim_poison, (int device))                                                       \
    /* Whether other processes can be on its cards, through `card`. */                             \
    X(bool, sluice_sim_shares_cards, (void))                                                       \
    /* The tests' clock, in nanoseconds. With clock=manual it stands in for the real one. */       \
    X(bool, sluice_sim_owns_clock, (void))                                                         \
    X(uint64_t, sluice_sim_now, (void))                                                            \
    /* Sets the one listener, or with NULL none. It returns once it has acted on the new time. */  \
    X(void, sluice_sim_on_clock_change, (void (*listener)(void)))                                  \
    /* Moves the clock in steps of at most 50 ms, and calls the listener after each. */            \
    X(void, sluice_sim_advance, (uint64_t nanoseconds))                                            \
    /* A violation is printed and aborts the process, unless it is tolerated: then it counts. */   \
    X(void, sluice_sim_tolerate_violations, (bool enabled))                                        \
    X(uint64_t, sluice_sim_violations, (void))

#define SLUICE_SIM_DECLARE(result, name, parameters) result name parameters;
SLUICE_SIM_CONTROLS(SLUICE_SIM_DECLARE)
#undef SLUICE_SIM_DECLARE

#endif
