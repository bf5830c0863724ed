/* No call on another stream ruins a capture that Sluice knows nothing of. */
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
