/* Logging failed requests without flooding the log. */
#ifndef SLUICE_OBSERVE_OOM_LOG_H
#define SLUICE_OBSERVE_OOM_LOG_H

#include <stdbool.h>

/* Whether a report of this thread's could be shown, now or at exit. */
bool log_shows_out_of_memory(void);

/* The caller must hold no lock. */
void log_out_of_memory(const char *text);

/* For this thread. Returns the previous value. */
int log_expect_out_of_memory(int expected);

#endif
