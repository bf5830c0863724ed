/* Messages to standard error, or to the caller's callback. */
#ifndef SLUICE_BASE_LOG_H
#define SLUICE_BASE_LOG_H

#include "sluice.h"

#include <stdbool.h>

/* `level` is the last one that is shown, or 0 for none. */
void log_set_level(int level);
bool log_is_shown(sluice_log_level level);
void log_set_callback(sluice_log_callback callback, void *user);

/* The caller must hold no lock. */
__attribute__((cold, format(printf, 2, 3))) void log_message(sluice_log_level level,
                                                             const char *format, ...);

/* The same for a text of any length. */
void log_text(sluice_log_level level, const char *text);

/* For the process's end, when a callback's own code may be gone: with one set, it is dropped. */
void log_text_at_exit(sluice_log_level level, const char *text);

/* Around fork, so that the child's copy is whole and unlocked. */
void log_lock_for_fork(void);
void log_unlock_after_fork(void);

#endif
