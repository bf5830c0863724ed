/* The ways in which a stream's end or a capture could go unseen. The driver is future_driver.c. */
#include "../../preload/graphics_calls.h"
#include "../../preload/newer_calls.h"
#include "counters.h"
#include "harness.h"
#include "sluice.h"

#include <dlfcn.h>

#define DECLARE_CALL(name, parameters) CUresult name parameters;
CUDA_NEWER_CALLS(DECLARE_CALL)
CUDA_GRAPHICS_CALLS(DECLARE_CALL)

typedef CUresult stream_call(CUstream stream);

static CUstream used_stream(void) {
    CUstream stream = new_stream();
    OK(cu.cuMemFreeAsync(new_block(MIB, stream), stream));
    return stream;
}

static bool is_attached(CUstream stream) {
    return sluice_detach_stream(0, stream) == SLUICE_OK &&
           sluice_attach_stream(0, stream) == SLUICE_OK;
}

/* A pause is refused while Sluice knows of a capture. */
static bool capture_is_known(void) {
    sluice_status status = sluice_pause(NULL, 0);
    if (status == SLUICE_OK)
        OK(sluice_resume(NULL));
    return status == SLUICE_INVALID_STATE;
}

/* The simulator aborts if Sluice touches a stream that is dead. */
static void expect_all_to_come_back(void) {
    OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    EQUAL(stats().held, 0);
}

static void *of_driver(const char *name) {
    return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
}

static void *resolved(const char *name, uint64_t flags) {
    void *function = NULL;
    OK(cu.cuGetProcAddress_v2(name, &function, 13000, flags, NULL));
    return function;
}

/* ---- Newer calls ---- */

static void a_recapture_is_watched(void) {
    CUstream streams[] = {used_stream(), NULL};
    __typeof__(&cuStreamBeginRecaptureToGraph) calls[] = {
        of_driver("cuStreamBeginRecaptureToGraph"), cuStreamBeginRecaptureToGraph_ptsz};
    for (size_t i = 0; i < 2; i++) {
        CUgraph graph = NULL;
        OK(cu.cuGraphCreate(&graph, 0));
        OK(calls[i](streams[i], CU_STREAM_CAPTURE_MODE_RELAXED, graph, (recapture_callback)calls,
                    (void *)calls));
        CHECK(capture_is_known());
        OK(cu.cuStreamEndCapture_ptsz(streams[i], &graph));
        CHECK(!capture_is_known());
    }
    CHECK(is_attached(streams[0]));
}

static void a_capture_for_graphics_is_watched(void) {
    CUstream stream = used_stream();
    CUstreamCigCaptureParams *parameters = (void *)&stream;
    __typeof__(&cuStreamBeginCaptureToCig) begin = resolved("cuStreamBeginCaptureToCig", 0);
    EQUAL(begin(stream, NULL), CUDA_ERROR_INVALID_VALUE);
    CHECK(!capture_is_known());
    OK(begin(stream, parameters));
    CHECK(begin(stream, parameters) != CUDA_SUCCESS);
    CHECK(capture_is_known());
    OK(cuStreamEndCaptureToCig(stream));
    CHECK(!capture_is_known());

    begin = resolved("cuStreamBeginCaptureToCig", CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    OK(begin(NULL, parameters));
    CHECK(capture_is_known());
    OK(cuStreamEndCaptureToCig_ptsz(NULL));
    CHECK(!capture_is_known());
    CHECK(is_attached(stream));
}

static void a_refused_capture_on_a_branch_leaves_none_open(void) {
    OK(sluice_configure("serve=all"));
    CUstream branch = used_stream();
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
    order(origin, branch);
    EQUAL(cu.cuStreamBeginCapture_v2(branch, CU_STREAM_CAPTURE_MODE_RELAXED),
          CUDA_ERROR_ILLEGAL_STATE);
    order(branch, origin);
    OK(cu.cuGraphDestroy(end_capture(origin)));
    (void)new_segment(MIB);
    EQUAL(stats().in_use, MIB);
}

/* ---- Calls that cannot be watched ---- */

static void expect_to_step_aside(void *(*find)(void)) {
    CUstream stream = used_stream();
    CHECK(is_attached(stream));
    CHECK(find());
    CHECK(!is_attached(stream));
    CHECK(!is_attached(used_stream()));
    expect_all_to_come_back();
}

static void *unknown_by_dlsym(void) {
    return of_driver("cuStreamBeginCaptureToComeYet");
}

static void *unknown_by_resolver(void) {
    return resolved("cuStreamBeginCaptureToComeYet", 0);
}

static void *unknown_by_link(void) {
    return dlopen(STAND_INS "libfuture_user.so", RTLD_LAZY);
}

static void *in_another_namespace(void) {
    return dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_LAZY);
}

static void an_unknown_capture_by_dlsym_is_missed(void) {
    expect_to_step_aside(unknown_by_dlsym);
}

static void an_unknown_capture_by_a_resolver_is_missed(void) {
    expect_to_step_aside(unknown_by_resolver);
}

static void an_unknown_capture_by_a_link_is_missed(void) {
    expect_to_step_aside(unknown_by_link);
}

static void another_namespace_is_missed(void) {
    expect_to_step_aside(in_another_namespace);
}

static void a_name_that_the_driver_lacks_is_not_missed(void) {
    CUstream stream = used_stream();
    CHECK(!of_driver("cuStreamBeginCaptureToNothing") && dlerror());
    CHECK(!resolved("cuStreamBeginCaptureToNothing", 0));
    CHECK(is_attached(stream));
}

static void a_miss_in_a_capture_takes_effect_at_its_end(void) {
    CUstream stream = used_stream();
    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(unknown_by_dlsym());
    OK(cu.cuGraphDestroy(end_capture(stream)));
    CHECK(!is_attached(stream));
}

static void a_later_librarys_rtld_next_is_missed(void) {
    stream_call *destroy = dlsym(dlopen(STAND_INS "libplug_in.so", RTLD_LAZY), "destroy_by_next");
    CUstream other = used_stream();
    CHECK(dlsym(RTLD_NEXT, "cuStreamDestroy_v2") && is_attached(other));
    OK(destroy(used_stream()));
    CHECK(!is_attached(other));
    expect_all_to_come_back();
}

/* ---- Ways round that are closed ---- */

#ifdef MAY_BIND_DEEPLY
static void expect_to_be_seen(void *library) {
    static const char *const ways[] = {"destroy_by_link", "destroy_by_table", "destroy_by_handle",
                                       "destroy_by_default"};
    CUstream other = used_stream();
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        CUstream stream = used_stream();
        OK(((stream_call *)dlsym(library, ways[i]))(stream));
        EQUAL(sluice_detach_stream(0, stream), SLUICE_INVALID_ARGUMENT);
        expect_all_to_come_back();
    }
    CHECK(is_attached(other));
}

static void a_deeply_bound_library_is_seen(void) {
    expect_to_be_seen(dlopen(STAND_INS "libplug_in.so", RTLD_LAZY | RTLD_DEEPBIND));
}

static void so_is_one_that_is_sealed_and_has_no_start_up_code(void) {
    expect_to_be_seen(
        dlmopen(LM_ID_BASE, STAND_INS "libbare_plug_in.so", RTLD_NOW | RTLD_DEEPBIND));
}
#endif

static void a_forwarding_layers_answers_are_served(void) {
    *(void **)&cu.cuGetProcAddress_v2 = resolved("cuGetProcAddress", 0);
    *(void **)&cu.cuMemAllocAsync = resolved("cuMemAllocAsync", 0);
    stream_call *destroy = resolved("cuStreamDestroy", 0);
    CUstream stream = used_stream();
    EQUAL(stats().allocations, 1);
    CHECK(is_attached(stream));
    OK(destroy(stream));
    expect_all_to_come_back();
}

static void contexts_for_graphics_are_waited_for(void) {
    cu.sluice_sim_waits_let_go(true);
    void *block = NULL;
    OK(sluice_alloc_under(&block, MIB, 0, NULL, SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH), NULL,
                          0));
    CUcontext made = NULL;
    OK(cuGLCtxCreate_v2(&made, 0, 0));
    Gate drawing = close_gate(NULL);
    OK(cuVDPAUCtxCreate_v2(&made, 0, 0, 1, &made));
    Gate decoding = close_gate(NULL);
    use_device(0);
    OK(sluice_free(block, NULL));
    expect_all_to_come_back();
    OK(cu.cuEventQuery(drawing.passed));
    OK(cu.cuEventQuery(decoding.passed));
}

static const Test tests[] = {{TEST(contexts_for_graphics_are_waited_for)},
                             {TEST(a_recapture_is_watched)},
                             {TEST(a_capture_for_graphics_is_watched)},
                             {TEST(a_refused_capture_on_a_branch_leaves_none_open)},
                             {TEST(an_unknown_capture_by_dlsym_is_missed)},
                             {TEST(an_unknown_capture_by_a_resolver_is_missed)},
                             {TEST(an_unknown_capture_by_a_link_is_missed)},
                             {TEST(another_namespace_is_missed)},
                             {TEST(a_name_that_the_driver_lacks_is_not_missed)},
                             {TEST(a_miss_in_a_capture_takes_effect_at_its_end)},
                             {TEST(a_later_librarys_rtld_next_is_missed)},
#ifdef MAY_BIND_DEEPLY
                             {TEST(a_deeply_bound_library_is_seen)},
                             {TEST(so_is_one_that_is_sealed_and_has_no_start_up_code)},
#endif
                             {TEST(a_forwarding_layers_answers_are_served)}};
TEST_MAIN(tests)
