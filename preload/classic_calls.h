#ifndef SLUICE_PRELOAD_CLASSIC_CALLS_H
#define SLUICE_PRELOAD_CLASSIC_CALLS_H

#include "real.h"

/* A context's end takes cuMemAlloc's memory with it. NULL is the device's primary one. */
void classic_lose_context(int device, CUcontext context);

#endif
