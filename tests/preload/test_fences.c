/* When the preload library lets Sluice record a context fence. */
#include "owners.h"

/* As an adapter does, so that the preload library has served nothing. */
static bool uses_fences(void) {
    static CUstream streams[2];
    uint64_t before = cu.sluice_sim_calls("cuCtxRecordEvent");
    use_device(0);
    for (size_t i = 0; i < 2; i++) {
        void *ptr = NULL;
        streams[i] = streams[i] ? streams[i] : new_stream();
        OK(sluice_alloc_under(&ptr, BIG, 0, streams[i], SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH),
                              NULL, 0));
        OK(sluice_free(ptr, streams[i]));
    }
    return cu.sluice_sim_calls("cuCtxRecordEvent") > before;
}

static void expect_no_fence_until_it_ends(CUstream origin) {
    CUcontext context = current_context();
    OK(cu.cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(!uses_fences());
    OK(cu.cuCtxSetCurrent(context));
    OK(cu.cuGraphDestroy(end_capture(origin)));
    CHECK(uses_fences());
}

static void no_fence_is_recorded_beside_any_capture(void) {
    CHECK(uses_fences());
    expect_no_fence_until_it_ends(new_stream());
    expect_no_fence_until_it_ends(CU_STREAM_PER_THREAD);
    use_device(1);
    expect_no_fence_until_it_ends(new_stream());
    OK(cu.cuCtxCreate_v2(&(CUcontext){NULL}, 0, 1)); /* one on device 0 would end them anyway */
    expect_no_fence_until_it_ends(new_stream());
}

static void fences_return_when_the_last_other_context_ends(void) {
    CUcontext destroyed = new_context();
    CUcontext detached = new_context();
    OK(cu.cuCtxDestroy_v2(destroyed));
    CHECK(!uses_fences());
    OK(cu.cuCtxSetCurrent(detached));
    (void)capturing(CU_STREAM_CAPTURE_MODE_RELAXED); /* which ends with it */
    OK(cu.cuCtxDetach(detached));
    CHECK(uses_fences());
}

static void a_thread_may_capture_its_own_stream_on_two_devices(void) {
    for (int device = 0; device < 2; device++) {
        use_device(1 - device);
        OK(cu.cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
    }
    for (int device = 0; device < 2; device++) {
        CHECK(!uses_fences());
        use_device(1 - device);
        OK(cu.cuGraphDestroy(end_capture(CU_STREAM_PER_THREAD)));
    }
    CHECK(uses_fences());
}

static void fences_return_after_a_refused_or_abandoned_capture(void) {
    CHECK(cu.cuStreamBeginCapture_v2(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL) != CUDA_SUCCESS);
    CHECK(uses_fences());
    OK(cu.cuStreamDestroy_v2(capturing(CU_STREAM_CAPTURE_MODE_GLOBAL)));
    CHECK(uses_fences());
}

/* Each driver call on the way to a capture fails in turn. */
static void no_fence_is_recorded_if_the_announcement_fails(void) {
    overwrite_on(new_stream());
    bool has_failed = false;
    for (uint64_t nth = 60; nth > 0; nth--) { /* the first ones end the fences for good */
        CUstream origin = new_stream();
        cu.sluice_sim_fail(NULL, nth, CUDA_ERROR_UNKNOWN);
        CUresult result = cu.cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL);
        has_failed = cu.sluice_sim_failure_fired();
        CHECK(nth < 60 || !has_failed);
        cu.sluice_sim_fail(NULL, 0, 0);
        if (result == CUDA_SUCCESS) {
            CHECK(!uses_fences());
            OK(cu.cuGraphDestroy(end_capture(origin)));
        }
    }
    CHECK(has_failed);
}

static void fences_end_once_a_capture_could_go_unseen(void) {
    CHECK(uses_fences());
    CHECK(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_LAZY));
    CHECK(!uses_fences());
    OK(cu.cuGraphDestroy(end_capture(capturing(CU_STREAM_CAPTURE_MODE_GLOBAL))));
    CHECK(!uses_fences());
    late_read pending = read_late_and_free(new_stream());
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

static const Test tests[] = {AS_PYTORCH(fences_return_when_the_last_other_context_ends),
                             AS_PYTORCH(no_fence_is_recorded_beside_any_capture),
                             AS_PYTORCH(a_thread_may_capture_its_own_stream_on_two_devices),
                             AS_PYTORCH(fences_return_after_a_refused_or_abandoned_capture),
                             AS_PYTORCH(no_fence_is_recorded_if_the_announcement_fails),
                             AS_PYTORCH(fences_end_once_a_capture_could_go_unseen)};
TEST_MAIN(tests)
