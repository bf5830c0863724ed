/* The calls of drivers after 13.0 that must be watched. The simulated driver does not have them. */
#ifndef SLUICE_PRELOAD_NEWER_CALLS_H
#define SLUICE_PRELOAD_NEWER_CALLS_H

#include "driver/cuda_abi.h"

typedef struct CUstreamCigCaptureParams_st CUstreamCigCaptureParams;
typedef struct recapture_callback_st *recapture_callback; /* a function's address, only passed on */

/* A capture into a graphics client's command list is from 13.1, and a recapture from 13.3. */
#define CUDA_NEWER_CALLS(X)                                                                        \
    X(cuStreamBeginCaptureToCig, (CUstream stream, CUstreamCigCaptureParams * parameters))         \
    X(cuStreamBeginCaptureToCig_ptsz, (CUstream stream, CUstreamCigCaptureParams * parameters))    \
    X(cuStreamEndCaptureToCig, (CUstream stream))                                                  \
    X(cuStreamEndCaptureToCig_ptsz, (CUstream stream))                                             \
    X(cuStreamBeginRecaptureToGraph,                                                               \
      (CUstream stream, int mode, CUgraph graph, recapture_callback callback, void *data))         \
    X(cuStreamBeginRecaptureToGraph_ptsz,                                                          \
      (CUstream stream, int mode, CUgraph graph, recapture_callback callback, void *data))

#endif
