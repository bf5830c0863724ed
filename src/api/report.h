/* Where a failure leaves the library. */
#ifndef SLUICE_API_REPORT_H
#define SLUICE_API_REPORT_H

#include "base/check.h"
#include "base/failure.h"
#include "process/process.h"

__attribute__((cold, noinline)) sluice_status report_failure(sluice_status status,
                                                             const failure *why);

/* The same for a request that did not fit. It takes over `lack`, and `made`, which is its report or
 * NULL if nobody has wanted that yet. */
struct oom_report;
sluice_status report_shortage(struct shortage *lack, struct oom_report *made, const failure *why);

/* The report with its text, or NULL if host memory ran out. */
struct census;
struct oom_report *make_report(const struct shortage *lack, const struct census *blocks,
                               const failure *why);

/* Ends a public call: a failure becomes the thread's last error, and is logged. */
static inline sluice_status report(sluice_status status, const failure *why) {
    return LIKELY(status == SLUICE_OK) ? SLUICE_OK : report_failure(status, why);
}

/* The same for a call that destructors make. At exit and in a forked child the memory is as good as
 * gone, so there it succeeds. */
static inline sluice_status report_unless_closed(sluice_status status, const failure *why) {
    return UNLIKELY(status != SLUICE_OK) && process_is_closed() ? SLUICE_OK : report(status, why);
}

sluice_status check_flags(unsigned flags, unsigned known, const char *function, failure *why);

/* Checks a struct that starts with its own size. It must have room for a field after that. */
sluice_status check_sized_struct(const void *given, const char *type, failure *why);

/* Fills such a struct from ours, leaving its size alone and zeroing the fields that we lack. */
void fill_sized_struct(void *given, const void *ours, size_t our_size);

#endif
