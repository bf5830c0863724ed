/* Graph captures are not supported yet: a call on one is refused, and no call ruins one. */
#include "support/harness.h"

static const int modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                            CU_STREAM_CAPTURE_MODE_RELAXED};

static void end_capture_intact(stream capturing) {
    CUgraph graph = NULL;
    CUDA(cuStreamEndCapture, (capturing.handle, &graph));
    CUDA(cuGraphDestroy, (graph));
}

static void check_the_threads_mode_is_untouched(void) {
    int mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUDA(cuThreadExchangeStreamCaptureMode, (&mode));
    CHECK_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void check_calls_are_refused(block older) {
    CUstream handle = older.home.handle;
    void *ptr = &ptr;
    CHECK_FAILS(sluice_alloc(&ptr, older.size, 0, handle), SLUICE_UNSUPPORTED, "captur");
    CHECK(ptr == NULL, "a failed allocation left %p", ptr);
    CHECK_FAILS(sluice_record_stream(older.ptr, handle), SLUICE_UNSUPPORTED, "captur");
    CHECK_FAILS(sluice_free(older.ptr, handle), SLUICE_UNSUPPORTED, "captur");
    CHECK_FAILS(sluice_attach_stream(0, handle), SLUICE_UNSUPPORTED, "captur");
    check_counters(0);
}

TEST(calls_on_a_capturing_stream_are_refused, .card = 64 * MIB, .backends = VMM | PLAIN, .gpu = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        block small = block_alloc(KIB, s);
        block large = block_alloc(8 * MIB, s);
        block_free(block_alloc(KIB, s)); /* so that a request would hit */
        CUDA(cuStreamBeginCapture_v2, (s.handle, modes[i]));
        check_calls_are_refused(small);
        check_calls_are_refused(large);
        end_capture_intact(s);
        block_free(small);
        block_free(large);
    }
}

TEST(a_first_call_on_a_capturing_stream_is_refused, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = UNATTACHED) {
    stream s = stream_create();
    void *ptr = NULL;
    CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 0, s.handle), SLUICE_UNSUPPORTED, "captur");
    end_capture_intact(s);
    block_alloc(KIB, s);
}

/* Grows, queries fences, moves pages, fails and trims. */
static void keep_house(void *item) {
    const stream *streams = item;
    block hole = block_alloc(24 * MIB, streams[0]);
    block pin = block_alloc(2 * MIB, streams[0]);
    block_use(hole, streams[1]);
    block_free(hole);
    block_free(block_alloc(KIB, streams[0]));
    block_free(block_alloc(40 * MIB, streams[1]));
    block_does_not_fit(64 * MIB, streams[1], "");
    trim(0);
    block_free(pin);
    trim(SLUICE_WAIT);
    CHECK_EQ(stats_now().held, 0);
    check_the_threads_mode_is_untouched();
}

TEST(calls_on_other_streams_leave_a_capture_intact, .card = 64 * MIB, .backends = VMM | PLAIN,
     .gpu = VMM) {
    stream capturing = stream_create_on(0, false);
    stream others[] = {stream_create(), stream_create()};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        block_free(block_alloc(8 * MIB, capturing));
        CUDA(cuStreamBeginCapture_v2, (capturing.handle, modes[i]));
        keep_house(others);
        run_thread(keep_house, others);
        end_capture_intact(capturing);
    }
}

TEST(a_detached_stream_may_be_captured, .card = 64 * MIB, .backends = VMM, .streams = ATTACHED) {
    stream capturing = stream_create();
    stream others[] = {stream_create(), stream_create()};
    block_free(block_alloc(8 * MIB, capturing));
    block_free(block_alloc(KIB, capturing));
    stream_detach(&capturing);
    CUDA(cuStreamBeginCapture_v2, (capturing.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    keep_house(others);
    end_capture_intact(capturing);
}
