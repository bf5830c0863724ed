/* The stand-ins that watch the life of streams and captures. */
#include "session.h"
#include "streams.h"

static bool may_destroy(CUstream stream) {
    return !session_has_begun() || streams_before_destroy(stream);
}

CUresult cuStreamDestroy(CUstream stream) {
    return may_destroy(stream) ? REAL(cuStreamDestroy, stream) : CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    return may_destroy(stream) ? REAL(cuStreamDestroy_v2, stream) : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return session_has_begun() ? streams_wait_for_event(or_legacy(stream), event, flags)
                               : REAL(cuStreamWaitEvent, stream, event, flags);
}

CUresult cuStreamWaitEvent_ptsz(CUstream stream, CUevent event, unsigned flags) {
    return session_has_begun() ? streams_wait_for_event(or_per_thread(stream), event, flags)
                               : REAL(cuStreamWaitEvent_ptsz, stream, event, flags);
}

static CUresult begin_global_capture(CUstream stream) {
    capture_start start = streams_before_capture(stream, INTO_NEW_GRAPH);
    return streams_after_beginning(&start, REAL(cuStreamBeginCapture, stream));
}

static CUresult begin_capture(CUstream stream, int mode) {
    capture_start start = streams_before_capture(stream, INTO_NEW_GRAPH);
    return streams_after_beginning(&start, REAL(cuStreamBeginCapture_v2, stream, mode));
}

static CUresult begin_capture_to_graph(CUstream stream, CUgraph graph,
                                       const CUgraphNode *dependencies,
                                       const CUgraphEdgeData *edges, size_t count, int mode) {
    capture_start start = streams_before_capture(stream, INTO_GIVEN_GRAPH);
    return streams_after_beginning(
        &start, REAL(cuStreamBeginCaptureToGraph, stream, graph, dependencies, edges, count, mode));
}

static CUresult begin_recapture(CUstream stream, int mode, CUgraph graph,
                                recapture_callback callback, void *data) {
    capture_start start = streams_before_capture(stream, INTO_GIVEN_GRAPH);
    return streams_after_beginning(
        &start, REAL(cuStreamBeginRecaptureToGraph, stream, mode, graph, callback, data));
}

static CUresult begin_graphics_capture(CUstream stream, CUstreamCigCaptureParams *parameters) {
    capture_start start = streams_before_capture(stream, INTO_GRAPHICS);
    return streams_after_beginning(&start, REAL(cuStreamBeginCaptureToCig, stream, parameters));
}

static CUresult end_graphics_capture(CUstream stream) {
    return session_has_begun() ? streams_end_graphics_capture(stream)
                               : REAL(cuStreamEndCaptureToCig, stream);
}

static CUresult end_capture(CUstream stream, CUgraph *graph) {
    return session_has_begun() ? streams_end_capture(stream, graph)
                               : REAL(cuStreamEndCapture, stream, graph);
}

CUresult cuStreamBeginCapture(CUstream stream) {
    return begin_global_capture(or_legacy(stream));
}

CUresult cuStreamBeginCapture_ptsz(CUstream stream) {
    return begin_global_capture(or_per_thread(stream));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    return begin_capture(or_legacy(stream), mode);
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, int mode) {
    return begin_capture(or_per_thread(stream), mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph,
                                     const CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                                     size_t count, int mode) {
    return begin_capture_to_graph(or_legacy(stream), graph, dependencies, edges, count, mode);
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph,
                                          const CUgraphNode *dependencies,
                                          const CUgraphEdgeData *edges, size_t count, int mode) {
    return begin_capture_to_graph(or_per_thread(stream), graph, dependencies, edges, count, mode);
}

CUresult cuStreamBeginRecaptureToGraph(CUstream stream, int mode, CUgraph graph,
                                       recapture_callback callback, void *data) {
    return begin_recapture(or_legacy(stream), mode, graph, callback, data);
}

CUresult cuStreamBeginRecaptureToGraph_ptsz(CUstream stream, int mode, CUgraph graph,
                                            recapture_callback callback, void *data) {
    return begin_recapture(or_per_thread(stream), mode, graph, callback, data);
}

CUresult cuStreamBeginCaptureToCig(CUstream stream, CUstreamCigCaptureParams *parameters) {
    return begin_graphics_capture(or_legacy(stream), parameters);
}

CUresult cuStreamBeginCaptureToCig_ptsz(CUstream stream, CUstreamCigCaptureParams *parameters) {
    return begin_graphics_capture(or_per_thread(stream), parameters);
}

CUresult cuStreamEndCaptureToCig(CUstream stream) {
    return end_graphics_capture(or_legacy(stream));
}

CUresult cuStreamEndCaptureToCig_ptsz(CUstream stream) {
    return end_graphics_capture(or_per_thread(stream));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    return end_capture(or_legacy(stream), graph);
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
    return end_capture(or_per_thread(stream), graph);
}
