#include "base/log.h"

#include "base/failure.h"
#include "base/lock.h"

#include <stdarg.h>
#include <stdio.h>

static atomic_int shown_level = SLUICE_LOG_WARN;

static struct {
    lock lock; /* RANK_LOG; guards the other fields */
    sluice_log_callback callback;
    void *user;
} sink = {.lock.rank = RANK_LOG};

void log_set_level(int level) {
    atomic_store(&shown_level, level);
}

void log_set_callback(sluice_log_callback callback, void *user) {
    lock_acquire(&sink.lock);
    sink.callback = callback;
    sink.user = user;
    lock_release(&sink.lock);
}

void log_lock_for_fork(void) {
    lock_acquire(&sink.lock);
}

void log_unlock_after_fork(void) {
    lock_release(&sink.lock);
}

bool log_is_shown(sluice_log_level level) {
    return (int)level <= atomic_load(&shown_level);
}

static void pass_on(sluice_log_level level, const char *text, bool may_call_back) {
    /* A callback whose own call to Sluice is logged would never return. */
    static _Thread_local bool in_callback;
    lock_check_none_held();
    if (!log_is_shown(level) || in_callback)
        return;

    lock_acquire(&sink.lock);
    sluice_log_callback callback = sink.callback;
    void *user = sink.user;
    lock_release(&sink.lock);

    if (!callback) {
        (void)fprintf(stderr, "sluice: %s\n", text);
    } else if (may_call_back) {
        in_callback = true;
        callback(level, text, user);
        in_callback = false;
    }
}

void log_text(sluice_log_level level, const char *text) {
    pass_on(level, text, true);
}

void log_text_at_exit(sluice_log_level level, const char *text) {
    pass_on(level, text, false);
}

void log_message(sluice_log_level level, const char *format, ...) {
    lock_check_none_held();
    if (!log_is_shown(level))
        return;
    char message[FAILURE_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_text(level, message);
}
