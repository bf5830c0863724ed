#include "capture.h"

#include "entry.h"

#include <stdlib.h>

struct Capture {
    uint64_t id;
    int mode;
    bool ruined;
    pthread_t thread;
    Stream *origin;
    Graph *graph;
    LIST_HEAD(, Stream) streams;
    LIST_ENTRY(Capture) link;
};

static LIST_HEAD(, Capture) captures;
static _Thread_local int thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

#define FOR_EACH_CAPTURE(name)                                                                     \
    for (Capture * (name) = LIST_FIRST(&captures); (name); (name) = LIST_NEXT(name, link))

uint64_t capture_id(const Capture *capture) {
    return capture->id;
}

CUresult capture_check(const Capture *capture) {
    return capture->ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static Capture *find(uint64_t id) {
    FOR_EACH_CAPTURE(capture) {
        if (capture->id == id)
            return capture;
    }
    return NULL;
}

static CUresult ruin(Capture *capture, CUresult error) {
    capture->ruined = true;
    return error;
}

static void join(Capture *capture, Stream *stream) {
    stream->capture = capture;
    LIST_INSERT_HEAD(&capture->streams, stream, in_capture);
}

static void leave(Stream *stream) {
    LIST_REMOVE(stream, in_capture);
    stream->capture = NULL;
    nodes_clear(&stream->tips);
}

static Graph *finish(Capture *capture) {
    Graph *graph = capture->graph;
    graph->capturing = false;
    while (!LIST_EMPTY(&capture->streams))
        leave(LIST_FIRST(&capture->streams));
    LIST_REMOVE(capture, link);
    free(capture);
    return graph;
}

static void discard(Graph *graph) {
    if (!graph->given)
        graph_destroy(graph);
}

static bool is_ours(const Capture *capture) {
    return pthread_equal(capture->thread, pthread_self());
}

static bool blocks_legacy(const Capture *capture, const Context *context) {
    for (Stream *stream = LIST_FIRST(&capture->streams); stream;
         stream = LIST_NEXT(stream, in_capture))
        if (stream->context == context && stream->kind == STREAM_BLOCKING)
            return true;
    return false;
}

CUresult capture_wait(Stream *stream, uint64_t id, const Nodes *tips) {
    if (id == 0)
        return ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    Capture *capture = find(id);
    REQUIRE(capture, CUDA_ERROR_CAPTURED_EVENT);
    if (stream->kind == STREAM_LEGACY)
        return ruin(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture)
        join(capture, stream);
    if (stream->capture == capture) {
        nodes_merge(&stream->tips, tips);
        return capture_check(capture);
    }
    capture->ruined = true;
    return ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
}

void capture_work(Stream *stream, const Work *work) {
    graph_add(stream->capture->graph, work, &stream->tips);
}

void capture_abandon(Stream *stream) {
    if (stream->capture && stream->capture->origin == stream)
        discard(finish(stream->capture));
    else if (stream->capture)
        leave(stream);
}

CUresult capture_forbid_on(Stream *stream) {
    return stream->capture ? ruin(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                           : CUDA_SUCCESS;
}

CUresult capture_forbid_event(uint64_t id) {
    if (id == 0)
        return CUDA_SUCCESS;
    Capture *capture = find(id);
    return capture ? ruin(capture, CUDA_ERROR_CAPTURED_EVENT) : CUDA_ERROR_CAPTURED_EVENT;
}

CUresult capture_forbid_legacy(const Context *context) {
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_CAPTURE(capture) {
        if (blocks_legacy(capture, context))
            result = ruin(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    return result;
}

CUresult capture_forbid_context_wait(const Context *context) {
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_CAPTURE(capture) {
        if (capture->origin->context == context)
            result = ruin(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

static bool forbids_unsafe_calls(const Capture *capture) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
        capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    return is_ours(capture) || (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult capture_forbid_unsafe_call(void) {
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_CAPTURE(capture) {
        if (forbids_unsafe_calls(capture))
            result = ruin(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

static bool is_mode(int mode) {
    return mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
    ENTER(cuThreadExchangeStreamCaptureMode);
    REQUIRE(mode && is_mode(*mode), CUDA_ERROR_INVALID_VALUE);
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static CUresult find_status(CUstream handle, Stream **stream, int *status) {
    TRY(stream_find(handle, stream));
    const Stream *found = *stream;
    REQUIRE(status, CUDA_ERROR_INVALID_VALUE);
    FOR_EACH_CAPTURE(capture) {
        if (found->kind == STREAM_LEGACY && blocks_legacy(capture, found->context))
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    if (!found->capture)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (found->capture->ruined)
        *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, int *status) {
    ENTER(cuStreamIsCapturing);
    Stream *found = NULL;
    return find_status(stream, &found, status);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, int *status, uint64_t *id) {
    ENTER(cuStreamGetCaptureInfo);
    Stream *found = NULL;
    TRY(find_status(stream, &found, status));
    if (id && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *id = found->capture->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, int *status, uint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *count) {
    ENTER(cuStreamGetCaptureInfo_v2);
    Stream *found = NULL;
    TRY(find_status(stream, &found, status));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    if (id)
        *id = found->capture->id;
    if (graph)
        *graph = found->capture->graph->handle;
    if (dependencies)
        *dependencies = found->tips.items;
    if (count)
        *count = found->tips.count;
    return CUDA_SUCCESS;
}

/* With no graph, into a new one. */
static CUresult begin(CUstream stream, int mode, Graph *graph) {
    static uint64_t last_id;
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    REQUIRE(is_mode(mode), CUDA_ERROR_INVALID_VALUE);
    REQUIRE(found->kind != STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!found->capture, CUDA_ERROR_ILLEGAL_STATE);
    Capture *capture = allocate(sizeof *capture);
    *capture = (Capture){.id = ++last_id, .mode = mode, .thread = pthread_self(), .origin = found};
    capture->graph = graph ? graph : graph_create();
    capture->graph->given = graph != NULL;
    capture->graph->capturing = true;
    LIST_INSERT_HEAD(&captures, capture, link);
    join(capture, found);
    return CUDA_SUCCESS;
}

static CUresult begin_into(CUstream stream, CUgraph graph, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *edges, size_t count, int mode) {
    Graph *found = NULL;
    TRY(graph_find(graph, &found));
    REQUIRE(!dependencies && !edges && count == 0 && found->count == 0, CUDA_ERROR_NOT_SUPPORTED);
    return begin(stream, mode, found);
}

static CUresult end(CUstream stream, CUgraph *graph) {
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    Capture *capture = found->capture;
    REQUIRE(capture, CUDA_ERROR_ILLEGAL_STATE);
    if (capture->origin != found)
        return ruin(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !is_ours(capture))
        return ruin(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUresult result = capture_check(capture);
    if (result == CUDA_SUCCESS && !graph_ends_in(capture->graph, &found->tips))
        result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    Graph *made = finish(capture);
    if (graph)
        *graph = result == CUDA_SUCCESS ? made->handle : NULL;
    if (!graph || result != CUDA_SUCCESS)
        discard(made);
    return result;
}

CUresult cuStreamBeginCapture(CUstream stream) {
    ENTER(cuStreamBeginCapture);
    return begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, NULL);
}

CUresult cuStreamBeginCapture_ptsz(CUstream stream) {
    ENTER(cuStreamBeginCapture_ptsz);
    return begin(stream_or_own(stream), CU_STREAM_CAPTURE_MODE_GLOBAL, NULL);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    ENTER(cuStreamBeginCapture_v2);
    return begin(stream, mode, NULL);
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, int mode) {
    ENTER(cuStreamBeginCapture_v2_ptsz);
    return begin(stream_or_own(stream), mode, NULL);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph,
                                     const CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                                     size_t count, int mode) {
    ENTER(cuStreamBeginCaptureToGraph);
    return begin_into(stream, graph, dependencies, edges, count, mode);
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph,
                                          const CUgraphNode *dependencies,
                                          const CUgraphEdgeData *edges, size_t count, int mode) {
    ENTER(cuStreamBeginCaptureToGraph_ptsz);
    return begin_into(stream_or_own(stream), graph, dependencies, edges, count, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER(cuStreamEndCapture);
    return end(stream, graph);
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
    ENTER(cuStreamEndCapture_ptsz);
    return end(stream_or_own(stream), graph);
}
