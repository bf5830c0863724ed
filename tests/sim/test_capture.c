/* What ruins a capture and what does not, on the simulator and on a real driver. */
#include "harness.h"

enum {
    GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL,
    LOCAL = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
    RELAXED = CU_STREAM_CAPTURE_MODE_RELAXED,
};

static int status_of(CUstream stream) {
    int status = -1;
    OK(cu.cuStreamIsCapturing(stream, &status));
    return status;
}

static void end_valid(CUstream stream) {
    CUgraph graph = NULL;
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(cu.cuStreamEndCapture(stream, &graph));
    OK(cu.cuGraphDestroy(graph));
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_NONE);
}

static void end_ruined(CUstream stream) {
    CUgraph graph = NULL;
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    EQUAL(cu.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_NONE);
}

static void captured_work_does_not_run(void) {
    CUdeviceptr address = new_pages(1);
    CUstream stream = new_stream();
    fill(address, 4, 1, stream);
    OK(cu.cuStreamBeginCapture_v2(stream, GLOBAL));
    fill(address, 4, 2, stream);
    end_valid(stream);
    EQUAL(read_word(address, stream), 1);
}

static void mapping_is_harmless(void) {
    CUstream stream = capturing(GLOBAL);
    OK(cu.cuMemUnmap(new_pages(1), PAGE));
    end_valid(stream);
}

static void asking_for_the_id_ruins(void) {
    unsigned long long id = 0;
    CUstream stream = capturing(RELAXED);
    EQUAL(cu.cuStreamGetId(stream, &id), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_ruined(stream);
}

static void waiting_for_the_context_ruins(void) {
    CUstream stream = capturing(RELAXED);
    EQUAL(cu.cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_ruined(stream);
}

static void allocating_a_segment_ruins(void) {
    CUdeviceptr address = 0;
    CUstream stream = capturing(GLOBAL);
    EQUAL(cu.cuMemAlloc_v2(&address, PAGE), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_ruined(stream);
}

typedef struct Query {
    int capture_mode, thread_mode;
    bool elsewhere, ruins;
    CUevent event;
} Query;

static void *run_query(void *argument) {
    const Query *query = argument;
    int mode = query->thread_mode;
    use_device(0);
    OK(cu.cuThreadExchangeStreamCaptureMode(&mode));
    EQUAL(mode, GLOBAL);
    EQUAL(cu.cuEventQuery(query->event),
          query->ruins ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS);
    OK(cu.cuThreadExchangeStreamCaptureMode(&mode));
    return NULL;
}

static void modes_decide_whether_a_query_ruins(void) {
    CUevent event = recorded_on(new_stream());
    OK(cu.cuEventSynchronize(event));
    Query queries[] = {
        {GLOBAL, GLOBAL, false, true, event},   {GLOBAL, GLOBAL, true, true, event},
        {GLOBAL, LOCAL, false, true, event},    {GLOBAL, LOCAL, true, false, event},
        {GLOBAL, RELAXED, false, false, event}, {GLOBAL, RELAXED, true, false, event},
        {LOCAL, GLOBAL, false, true, event},    {LOCAL, GLOBAL, true, false, event},
        {RELAXED, GLOBAL, false, false, event}, {RELAXED, GLOBAL, true, false, event},
    };
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        CUstream stream = capturing(queries[i].capture_mode);
        if (queries[i].elsewhere)
            on_another_thread(run_query, &queries[i]);
        else
            run_query(&queries[i]);
        (queries[i].ruins ? end_ruined : end_valid)(stream);
    }
}

static void a_captured_event_cannot_be_queried(void) {
    CUstream stream = capturing(RELAXED);
    EQUAL(cu.cuEventQuery(recorded_on(stream)), CUDA_ERROR_CAPTURED_EVENT);
    end_ruined(stream);
}

static void a_captured_event_draws_its_waiter_in(void) {
    CUstream side = new_stream();
    CUstream stream = capturing(GLOBAL);
    order(stream, side);
    EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    order(side, stream);
    end_valid(stream);
    EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_NONE);
}

static void waiting_for_outside_work_ruins(void) {
    CUstream outside = new_stream();
    fill(new_pages(1), PAGE, 1, outside);
    CUevent event = recorded_on(outside);
    CUstream stream = capturing(RELAXED);
    EQUAL(cu.cuStreamWaitEvent(stream, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    end_ruined(stream);
}

static void the_legacy_stream_clashes_with_blocking_captures(void) {
    CUevent event = new_event();
    CUstream stream = capturing(RELAXED);
    OK(cu.cuEventRecord(event, NULL));
    end_valid(stream);

    int status = 0;
    stream = new_blocking_stream();
    OK(cu.cuStreamBeginCapture_v2(stream, RELAXED));
    EQUAL(cu.cuStreamIsCapturing(NULL, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    EQUAL(cu.cuEventRecord(event, NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_ruined(stream);
}

static void so_does_a_question_to_it(void) {
    CUstream stream = new_blocking_stream();
    CUgreenCtx green = NULL;
    OK(cu.cuStreamBeginCapture_v2(stream, RELAXED));
    OK(cu.cuStreamGetGreenCtx(CU_STREAM_PER_THREAD, &green));
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    EQUAL(cu.cuStreamGetGreenCtx(NULL, &green), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_ruined(stream);

    CUcontext context = NULL;
    OK(cu.cuStreamBeginCapture_v2(stream, RELAXED));
    EQUAL(cu.cuStreamGetCtx(NULL, &context), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_ruined(stream);
}

static void begin_and_end_must_pair(void) {
    CUgraph graph = NULL;
    EQUAL(cu.cuStreamBeginCapture_v2(NULL, GLOBAL), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(cu.cuStreamEndCapture(new_stream(), &graph), CUDA_ERROR_ILLEGAL_STATE);
    CUstream stream = capturing(RELAXED);
    EQUAL(cu.cuStreamBeginCapture_v2(stream, GLOBAL), CUDA_ERROR_ILLEGAL_STATE);
    end_valid(stream);
}

static void a_context_event_ruins(void) {
    CUcontext context = use_device(0);
    CUevent event = new_event();
    CUstream stream = capturing(RELAXED);
    EQUAL(cu.cuCtxRecordEvent(context, event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_ruined(stream);
}

static void housekeeping_in_relaxed_mode_is_harmless(void) {
    CUstream stream = capturing(GLOBAL);
    int mode = RELAXED;
    unsigned long long id = 0;
    OK(cu.cuThreadExchangeStreamCaptureMode(&mode));
    CUstream other = new_stream();
    OK(cu.cuCtxGetId(NULL, &id));
    OK(cu.cuStreamGetId(other, &id));
    BELOW(0, free_memory());
    fill(new_segment(PAGE), PAGE, 1, other);
    OK(cu.cuEventSynchronize(recorded_on(other)));
    OK(cu.cuStreamSynchronize(other));
    OK(cu.cuStreamDestroy_v2(other));
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(cu.cuMemFree_v2(new_segment(PAGE)));
    OK(cu.cuThreadExchangeStreamCaptureMode(&mode));
    end_valid(stream);
}

static uint64_t id_of(CUstream stream) {
    int status = -1;
    uint64_t id = 0;
    OK(cu.cuStreamGetCaptureInfo(stream, &status, &id));
    EQUAL(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    return id;
}

static void an_id_names_one_capture(void) {
    CUstream side = new_stream();
    CUstream stream = capturing(GLOBAL);
    uint64_t first = id_of(stream);
    order(stream, side);
    EQUAL(id_of(side), first);
    order(side, stream);
    end_valid(stream);
    OK(cu.cuStreamBeginCapture_v2(stream, GLOBAL));
    BELOW(first, id_of(stream));
    end_valid(stream);
}

static void unjoined_work_fails_the_end(void) {
    CUdeviceptr address = new_pages(1);
    CUstream side = new_stream();
    CUstream stream = capturing(GLOBAL);
    CUgraph graph = NULL;
    order(stream, side);
    fill(address, 4, 1, side);
    order(side, stream);
    fill(address, 4, 2, side);
    EQUAL(cu.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    EQUAL(graph, NULL);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_NONE);
    EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_NONE);
}

static const Test tests[] = {
    {SHARED(captured_work_does_not_run)},
    {SHARED(mapping_is_harmless)},
    {SHARED(asking_for_the_id_ruins)},
    {SHARED(waiting_for_the_context_ruins)},
    {SHARED(allocating_a_segment_ruins)},
    {SHARED(modes_decide_whether_a_query_ruins)},
    {SHARED(a_captured_event_cannot_be_queried)},
    {SHARED(a_captured_event_draws_its_waiter_in)},
    {SHARED(waiting_for_outside_work_ruins)},
    {SHARED(the_legacy_stream_clashes_with_blocking_captures)},
    {SHARED(so_does_a_question_to_it)},
    {SHARED(begin_and_end_must_pair)},
    {SHARED(a_context_event_ruins)},
    {SHARED(housekeeping_in_relaxed_mode_is_harmless)},
    {SHARED(an_id_names_one_capture)},
    {SHARED(unjoined_work_fails_the_end)},
};

TEST_MAIN(tests)
