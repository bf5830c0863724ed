#include "api/report.h"

#include "base/log.h"
#include "base/size.h"

#include <string.h>

/* A size beyond this is surely a field that was never set. */
enum { LARGEST_SIZED_STRUCT = 4096 };

static _Thread_local failure last_failure;

sluice_status report_failure(sluice_status status, const failure *why) {
    failure closed; /* an exit can close the driver in the middle of a call */
    if (process_check_open(&closed) != SLUICE_OK) {
        why = &closed;
        status = closed.status;
    }
    /* Logged first, since the callback's own calls may fail. */
    log_message(SLUICE_LOG_INFO, "%s", why->message);
    last_failure = *why;
    return status;
}

const char *sluice_last_error(void) {
    return last_failure.message;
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
