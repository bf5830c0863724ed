/* Where a failure leaves the library. */
#ifndef SLUICE_API_REPORT_H
#define SLUICE_API_REPORT_H

#include "base/check.h"
#include "base/failure.h"

__attribute__((cold)) void report_failure(const failure *why);

/* Ends a public call: a failure becomes the thread's last error, and is logged. */
static inline sluice_status report(sluice_status status, const failure *why) {
    if (UNLIKELY(status != SLUICE_OK))
        report_failure(why);
    return status;
}

/* Checks a struct that starts with its own size. It must hold at least `first_size`, its size in
 * the release that brought it. */
sluice_status check_sized_struct(const void *given, size_t first_size, const char *type,
                                 failure *why);

/* Fills such a struct from ours, leaving its size alone and zeroing the fields that we lack. */
void fill_sized_struct(void *given, const void *ours, size_t our_size);

#endif
