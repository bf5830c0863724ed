/* The simulated driver's calls, for the stand-ins. */
#ifndef STAND_INS_CALLS_H
#define STAND_INS_CALLS_H

#include "driver/cuda_abi.h"

#define DECLARE_CALL(name, parameters) CUresult name parameters;
CUDA_ALL_CALLS(DECLARE_CALL)
#undef DECLARE_CALL

#endif
