#include "api/report.h"

#include "base/log.h"
#include "base/size.h"
#include "observe/oom_log.h"
#include "observe/oom_report.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A size beyond this is surely a field that was never set. */
enum { LARGEST_SIZED_STRUCT = 4096 };

static _Thread_local failure last_failure;

/* Holds the thread's oom_report, if its last failure had one. */
static pthread_key_t report_key;
static bool has_report_key;

__attribute__((constructor)) static void create_report_key(void) {
    has_report_key = pthread_key_create(&report_key, free) == 0;
}

static oom_report *last_report(void) {
    return has_report_key ? pthread_getspecific(report_key) : NULL;
}

static void keep_report(oom_report *made) {
    free(last_report());
    if (!has_report_key || pthread_setspecific(report_key, made) != 0)
        free(made);
}

sluice_status report_shortage(oom_report *made, const failure *why) {
    /* Logged first, since the callback's own calls may fail. */
    log_out_of_memory(made ? made->text : why->message);
    last_failure = *why;
    keep_report(made);
    return SLUICE_OUT_OF_MEMORY;
}

sluice_status report_failure(sluice_status status, const failure *why) {
    failure closed; /* an exit can close the driver in the middle of a call */
    if (process_check_open(&closed) != SLUICE_OK) {
        why = &closed;
        status = closed.status;
    }
    if (status == SLUICE_OUT_OF_MEMORY)
        return report_shortage(NULL, why);
    log_text(SLUICE_LOG_INFO, why->message);
    last_failure = *why;
    keep_report(NULL);
    return status;
}

const char *sluice_last_error(void) {
    const oom_report *made = last_report();
    return made ? made->text : last_failure.message;
}

sluice_status sluice_get_oom_report(sluice_oom_report *report) {
    failure why;
    if (check_sized_struct(report, "sluice_oom_report", &why) != SLUICE_OK)
        return report_failure(why.status, &why);
    const oom_report *made = last_report();
    fill_sized_struct(report, made ? &made->figures : &(sluice_oom_report){0}, sizeof *report);
    return SLUICE_OK;
}

int sluice_expect_oom(int expected) {
    return log_expect_out_of_memory(expected);
}

sluice_status sluice_set_log_callback(sluice_log_callback callback, void *user) {
    log_set_callback(callback, user);
    return SLUICE_OK;
}

sluice_status check_flags(unsigned flags, unsigned known, const char *function, failure *why) {
    if (flags & ~known)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s knows no flag 0x%x", function,
                    flags & ~known);
    return SLUICE_OK;
}

sluice_status check_sized_struct(const void *given, const char *type, failure *why) {
    if (!given)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the pointer to the %s is NULL", type);
    size_t size = *(const size_t *)given;
    if (size < 2 * sizeof(uint64_t) || size > LARGEST_SIZED_STRUCT)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s.size is %zu: set it to sizeof(%s) first",
                    type, size, type);
    return SLUICE_OK;
}

void fill_sized_struct(void *given, const void *ours, size_t our_size) {
    size_t size = *(const size_t *)given;
    memset(given, 0, size);
    memcpy(given, ours, min_u64(size, our_size));
    *(size_t *)given = size;
}
