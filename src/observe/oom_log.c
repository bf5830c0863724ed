#include "observe/oom_log.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "observe/oom_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { BURST = 3 };
#define INTERVAL (30 * SECOND)

static _Thread_local int is_expected;

/* Each report that is logged runs up a debt of INTERVAL, which time pays off. */
static struct {
    lock lock; /* RANK_TABLE; guards the other fields but `process` */
    uint64_t paid_at;
    uint64_t skipped; /* since the last one logged */
    _Atomic pid_t process;
    char last_skipped[REPORT_TEXT_SIZE];
} flood = {.lock.rank = RANK_TABLE};

int log_expect_out_of_memory(int expected) {
    int previous = is_expected;
    is_expected = expected;
    return previous;
}

bool log_shows_out_of_memory(void) {
    return log_is_shown(is_expected ? SLUICE_LOG_DEBUG : SLUICE_LOG_WARN);
}

static bool may_log(const char *text, uint64_t *skipped) {
    uint64_t now = clock_policy_now();
    lock_acquire(&flood.lock);
    bool allowed = excess(flood.paid_at, now) <= (BURST - 1) * INTERVAL;
    *skipped = flood.skipped;
    flood.skipped = allowed ? 0 : flood.skipped + 1;
    if (allowed)
        flood.paid_at = max_u64(flood.paid_at, now) + INTERVAL;
    else
        (void)snprintf(flood.last_skipped, sizeof flood.last_skipped, "%s", text);
    lock_release(&flood.lock);
    if (!allowed && !*skipped)
        atomic_store(&flood.process, getpid());
    return allowed;
}

void log_out_of_memory(const char *text) {
    uint64_t skipped = 0;
    if (is_expected || !may_log(text, &skipped)) {
        log_text(SLUICE_LOG_DEBUG, text);
        return;
    }
    if (skipped)
        log_message(SLUICE_LOG_WARN, "%" PRIu64 " more out-of-memory report%s not logged", skipped,
                    skipped == 1 ? " was" : "s were");
    log_text(SLUICE_LOG_WARN, text);
}

/* The failure that ends a program may come just after a prober's many. */
__attribute__((destructor)) static void log_last_skipped(void) {
    static char text[REPORT_TEXT_SIZE + 128];
    if (atomic_load(&flood.process) != getpid()) /* none was skipped, or this is a forked child */
        return;
    lock_acquire(&flood.lock);
    uint64_t skipped = flood.skipped;
    (void)snprintf(text, sizeof text,
                   "%" PRIu64 " more out-of-memory report%s not logged; the last said: %s", skipped,
                   skipped == 1 ? " was" : "s were", flood.last_skipped);
    lock_release(&flood.lock);
    if (skipped)
        log_text_at_exit(SLUICE_LOG_WARN, text);
}
