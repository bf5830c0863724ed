/* A stream-owned block is in use in a context that nobody has told Sluice of. */
#include "routes.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

#define HIDDEN .card = CARD, .backends = VMM, .streams = ATTACHED, .settings = "idle=250ms"

typedef struct hidden {
    CUcontext context;
    CUstream worker;
} hidden;

static hidden make_context(void) {
    CUcontext primary = current_context();
    hidden made = {.context = context_create()};
    CUDA(cuStreamCreate, (&made.worker, CU_STREAM_NON_BLOCKING));
    card_leave(primary);
    return made;
}

static void take_three_seconds(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_sec = 3}, NULL);
}

/* A gate would not do on a real GPU, where nobody could open it during Sluice's wait. */
static void write_late_and_free(hidden other, stream owner) {
    buffer b = buffer_under(PYTORCH, 48 * MIB, owner);
    stream_finish(owner);
    CUcontext primary = current_context();
    CUDA(cuCtxSetCurrent, (other.context));
    if (running()->simulated)
        (void)sim()->sluice_sim_hold(other.worker);
    else
        CUDA(cuLaunchHostFunc, (other.worker, take_three_seconds, NULL));
    CUDA(cuMemsetD32Async, ((uintptr_t)b.ptr, 1, b.size / sizeof(uint32_t), other.worker));
    card_leave(primary);
    buffer_drop(b, owner);
}

static void expect_its_work_to_be_done(hidden other) {
    CUDA(cuStreamQuery, (other.worker));
}

TEST(a_hidden_context_is_waited_for, HIDDEN, .gpu = VMM) {
    hidden other = make_context();
    write_late_and_free(other, stream_create());
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
    expect_its_work_to_be_done(other);

    write_late_and_free(other, stream_create());
    stream third = stream_create();
    buffer_drop(buffer_under(PYTORCH, 48 * MIB, third), third); /* two do not fit */
    expect_its_work_to_be_done(other);
}

TEST(the_wait_for_a_hidden_context_spares_captures, HIDDEN, .gpu = VMM) {
    hidden other = make_context();
    write_late_and_free(other, stream_create());
    enum { CONTEXTS = 2 };
    const CUcontext contexts[CONTEXTS] = {other.context, current_context()};
    CUstream capturing[CONTEXTS];
    for (size_t i = 0; i < CONTEXTS; i++) {
        CUDA(cuCtxSetCurrent, (contexts[i]));
        CUDA(cuStreamCreate, (&capturing[i], i ? CU_STREAM_NON_BLOCKING : 0));
        CUDA(cuStreamBeginCapture_v2, (capturing[i], CU_STREAM_CAPTURE_MODE_GLOBAL));
    }
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
    for (size_t i = 0; i < CONTEXTS; i++) {
        CUgraph nodes = NULL;
        CUDA(cuStreamEndCapture, (capturing[i], &nodes));
        CUDA(cuGraphDestroy, (nodes));
    }
    expect_its_work_to_be_done(other);
}

TEST(idle_pages_stay_until_a_hidden_context_has_ended, HIDDEN, .gpu = VMM) {
    hidden other = make_context();
    write_late_and_free(other, stream_create());
    for (int tick = 0; tick < 8; tick++) {
        let_time_pass(250);
        CHECK_EQ(stats_now().held, 48 * MIB);
    }
    go_all();
    CUDA(cuStreamSynchronize, (other.worker));
    context_destroy(other.context);
    await_held(0);
}

TEST(a_known_context_is_not_taken_for_a_hidden_one, HIDDEN) {
    hidden other = make_context();
    CHECK(sluice_private_note_context(other.context, 0, 0), "host memory ran out");
    write_late_and_free(other, stream_create());
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
    CHECK_EQ(sim()->sluice_sim_calls("cuLibraryLoadData"), 0);

    hidden second = make_context();
    context_destroy(other.context); /* unreported, so it must not make up for the second */
    write_late_and_free(second, stream_create());
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
    expect_its_work_to_be_done(second);
}

TEST(a_primary_context_does_not_count_twice, HIDDEN, .simulator = "devices=2") {
    CUcontext primary = card_enter(1);
    CHECK(sluice_private_note_context(current_context(), 0, 0), "host memory ran out");
    card_leave(primary);
    hidden other = make_context();
    write_late_and_free(other, stream_create());
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
    expect_its_work_to_be_done(other);
}

TEST(a_context_that_another_device_knows_is_waited_for, HIDDEN,
     .simulator = "devices=2,peers=none") {
    hidden other = make_context();
    void *elsewhere = NULL;
    CHECK_OK(sluice_alloc_under(&elsewhere, MIB, 1, other.worker, PYTORCH, NULL, 0));
    write_late_and_free(other, stream_create());
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
    expect_its_work_to_be_done(other);
    CHECK_OK(sluice_free(elsewhere, other.worker));
    trim_on(1, 0, SLUICE_WAIT);
}

static void *report_in_a_moment(void *context) {
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    CHECK(sluice_private_note_context(context, 0, 0), "host memory ran out");
    return NULL;
}

TEST(a_hidden_context_may_be_reported_during_the_wait, HIDDEN, .simulator = "version=11.8") {
    hidden other = make_context();
    write_late_and_free(other, stream_create());
    pthread_t reporter;
    CHECK_EQ(pthread_create(&reporter, NULL, report_in_a_moment, other.context), 0);
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    expect_its_work_to_be_done(other);
    CHECK_EQ(pthread_join(reporter, NULL), 0);
}

TEST(an_old_driver_refuses_to_give_the_block_away, HIDDEN, .simulator = "version=11.8") {
    hidden other = make_context();
    write_late_and_free(other, stream_create());
    CHECK_EQ(sluice_trim(0, 0, SLUICE_WAIT, NULL), SLUICE_UNSUPPORTED);
    CHECK(strstr(sluice_last_error(), "made unseen"), "%s", sluice_last_error());
    CHECK_EQ(stats_now().held, 48 * MIB);
    go_all();
    context_destroy(other.context);
    CHECK_EQ(trim(SLUICE_WAIT), 48 * MIB);
}
