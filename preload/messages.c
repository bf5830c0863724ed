#include "messages.h"

#include "base/clock.h"
#include "streams.h"

#include <stdarg.h>
#include <stdio.h>

enum { FAILURES_SHOWN = 5 }; /* in each period */
#define PERIOD (10 * SECOND)

void say(sluice_log_level level, const char *format, ...) {
    char message[FAILURE_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sluice_private_log(level, message);
}

/* Frameworks retry in loops. */
static bool may_show_failure(void) {
    static _Atomic uint64_t period_start;
    static _Atomic uint64_t count;
    uint64_t now = clock_now();
    if (atomic_load(&count) == 0 || now - atomic_load(&period_start) > PERIOD) {
        atomic_store(&period_start, now);
        atomic_store(&count, 0);
    }
    return atomic_fetch_add(&count, 1) < FAILURES_SHOWN;
}

/* An error that lasts, such as a kernel's fault, is one that the driver will repeat. */
static CUresult lasting_error(void) {
    CUcontext context = NULL;
    TRY_CUDA(REAL(cuCtxGetCurrent, &context));
    bool may_ask = context && !streams_may_be_capturing();
    CUresult result = may_ask ? REAL(cuStreamQuery, CU_STREAM_LEGACY) : CUDA_SUCCESS;
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY ? CUDA_ERROR_UNKNOWN : result;
}

static CUresult code_of(sluice_status status) {
    switch (status) {
    case SLUICE_OUT_OF_MEMORY:
    case SLUICE_OUT_OF_HOST_MEMORY:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case SLUICE_INVALID_DEVICE:
        return CUDA_ERROR_INVALID_DEVICE;
    case SLUICE_UNSUPPORTED:
        return CUDA_ERROR_NOT_SUPPORTED;
    case SLUICE_INVALID_STATE:
        return CUDA_ERROR_ILLEGAL_STATE;
    case SLUICE_NO_DRIVER:
    case SLUICE_DRIVER_ERROR:
        return lasting_error();
    case SLUICE_CORRUPTION: /* the block is freed */
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult result_of_failure(sluice_status status) {
    CUresult result = code_of(status);
    bool is_logged = status == SLUICE_OUT_OF_MEMORY || status == SLUICE_CORRUPTION;
    if (!is_logged && result != CUDA_ERROR_DEINITIALIZED && may_show_failure())
        sluice_private_log(SLUICE_LOG_ERROR, sluice_last_error());
    return result;
}
