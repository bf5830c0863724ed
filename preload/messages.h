/* What this library says, through libsluice's log. */
#ifndef SLUICE_PRELOAD_MESSAGES_H
#define SLUICE_PRELOAD_MESSAGES_H

#include "base/private.h"
#include "real.h"

__attribute__((cold, format(printf, 2, 3))) void say(sluice_log_level level, const char *format,
                                                     ...);

/* The driver's code for the call to Sluice that has just failed. The code cannot carry Sluice's
 * explanation, so that is logged first, unless Sluice has done so. */
__attribute__((cold)) CUresult result_of_failure(sluice_status status);

static inline CUresult result_of(sluice_status status) {
    return status == SLUICE_OK ? CUDA_SUCCESS : result_of_failure(status);
}

#endif
