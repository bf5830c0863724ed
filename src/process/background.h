/* The one background thread. It starts with the first device, with every signal blocked, and sleeps
 * whenever no pool has anything to give back. */
#ifndef SLUICE_PROCESS_BACKGROUND_H
#define SLUICE_PROCESS_BACKGROUND_H

#include "base/settings.h"

#include <poll.h>

enum { MAX_SERVICE_DESCRIPTORS = 32 };

/* Work of a later layer that shares the thread. Each is called with no lock held. */
typedef struct background_service {
    /* Once, before the thread starts. */
    void (*open)(const settings *values);
    /* Fills `watched` and returns how many. It may lower *timeout_ms, in which -1 is no timeout. */
    size_t (*before_poll)(struct pollfd *watched, int *timeout_ms);
    void (*after_poll)(const struct pollfd *watched, size_t count);
    /* At exit, or in a forked child. The thread may not have stopped, or may have been anywhere. */
    void (*close)(bool in_forked_child);
} background_service;

/* False if there will be nothing to do until background_wake. */
typedef bool background_tick(uint64_t now);

/* For the process layer. */
sluice_status background_start(background_tick *tick, const background_service *service,
                               const settings *values, failure *why);
void background_stop(void);
void background_forget_in_child(void);

/* Safe anywhere, in a driver's callback too. */
void background_wake(void);

#endif
