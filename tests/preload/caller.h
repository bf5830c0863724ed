/* Stand-ins that make any driver call on a test's behalf, so that it comes from their library. */
#ifndef SLUICE_TESTS_PRELOAD_CALLER_H
#define SLUICE_TESTS_PRELOAD_CALLER_H

#include "driver/cuda_abi.h"

/* For a call of up to three integers or pointers. */
typedef CUresult caller_function(void *call, uintptr_t first, uintptr_t second, uintptr_t third);
caller_function runtime_call, framework_call;

#endif
