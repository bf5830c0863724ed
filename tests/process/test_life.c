/* Fork, exit, and the end of threads. */
#include "child.h"
#include "stall.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ON_BOTH .card = 64 * MIB, .backends = VMM | PLAIN

enum { WORKERS = 3 };

static stream kept_stream;
static void *kept[2];
static atomic_bool must_stop;
static atomic_uint rounds_done;

static void keep_blocks(void) {
    kept_stream = stream_create();
    kept[0] = alloc(KIB, kept_stream);
    kept[1] = alloc(4 * MIB, kept_stream);
    write_bytes(kept[1], 4 * MIB, 3, kept_stream);
}

static void check_and_free_kept_blocks(void) {
    expect_bytes(kept[1], 4 * MIB, 3, kept_stream);
    release(kept[0], kept_stream);
    release(kept[1], kept_stream);
}

/* The simulator aborts at any driver call in a forked child, or after its own exit handler. */
static void expect_closed(const char *words) {
    CUstream handle = kept_stream.handle;
    CHECK_OK(sluice_record_stream(kept[1], NULL));
    CHECK_OK(sluice_free(kept[0], handle));
    CHECK_OK(sluice_free(kept[1], handle));
    CHECK_OK(sluice_detach_stream(0, handle));
    CHECK_OK(sluice_close_import(kept[1]));
    void *ptr = &ptr;
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 0, handle), SLUICE_INVALID_STATE, words);
    CHECK(!ptr, "a failed allocation left %p", ptr);
    CHECK_FAILS(sluice_trim(0, 0, SLUICE_WAIT, NULL), SLUICE_INVALID_STATE, words);
    CHECK_FAILS(sluice_pause(NULL, SLUICE_DISCARD), SLUICE_INVALID_STATE, words);
    CHECK_FAILS(sluice_resume(NULL), SLUICE_INVALID_STATE, words);
    CHECK_FAILS(sluice_export_block(kept[1], &(sluice_export){0}, NULL, 0), SLUICE_INVALID_STATE,
                words);
}

static void expect_forked(int socket) {
    (void)socket;
    expect_closed("spawn");
    if (is_sanitized()) /* a leak check would miss the stacks of threads that fork left behind */
        _exit(EXIT_SUCCESS);
}

/* It calls nothing but Sluice, so that it may run on while the process exits. */
static void *work(void *unused) {
    for (size_t round = 0; !must_stop; round++, rounds_done++) {
        void *ptr = NULL;
        sluice_status status = sluice_alloc(&ptr, round % 2 ? KIB : 6 * MIB, 0, NULL);
        if (status != SLUICE_OK) {
            CHECK_FAILS(status, SLUICE_INVALID_STATE, "exiting");
            break;
        }
        CHECK_OK(sluice_free(ptr, NULL));
        (void)sluice_trim(0, 0, 0, NULL);
    }
    return unused;
}

static void await_rounds(unsigned count) {
    for (unsigned goal = rounds_done + count; rounds_done < goal;)
        sched_yield();
}

static void fork_beside_a_busy_thread(void) {
    keep_blocks();
    pthread_t worker;
    CHECK_EQ(pthread_create(&worker, NULL, work, NULL), 0);
    for (int i = 0; i < (is_sanitized() ? 2 : 10); i++) {
        await_rounds(3);
        child_finish(child_start(expect_forked));
    }
    must_stop = true;
    CHECK_EQ(pthread_join(worker, NULL), 0);
    check_and_free_kept_blocks();
}

TEST(a_forked_child_is_told_to_use_spawn, ON_BOTH, .gpu = VMM, .streams = ATTACHED) {
    fork_beside_a_busy_thread();
}

TEST(a_forked_child_checks_no_guards, ON_BOTH, .streams = UNATTACHED, .settings = "check=true") {
    fork_beside_a_busy_thread();
}

static void miss(void *unused) {
    (void)unused;
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, 32 * MIB, 0, NULL));
    CHECK_OK(sluice_free(ptr, NULL));
}

TEST(a_fork_does_not_wait_for_a_thread_that_holds_the_pool, ON_BOTH, .timeout = 20) {
    stall_prepare();
    keep_blocks();
    stall_begin(miss, NULL);
    child_finish(child_start(expect_forked));
    stall_end();
    check_and_free_kept_blocks();
}

static void use_the_card(int socket) {
    (void)socket;
    test_begin();
    block_free(block_alloc(8 * MIB, stream_create()));
    test_end();
}

TEST(a_child_forked_before_first_use_works, .card = 64 * MIB, .backends = VMM, .gpu = VMM,
     .streams = UNATTACHED, .bare = true) {
    CHECK_OK(sluice_configure("limit=32MiB"));
    CHECK_OK(sluice_set_tag("inherited"));
    child_finish(child_start(use_the_card));
}

static int errors;

/* The child's standard error goes to `errors`. */
static void expect_silent_exit(void (*body)(int socket)) {
    errors = memfd_create("errors", 0);
    CHECK(errors >= 0, "cannot make a file");
    child exiting = child_start(body);
    char text[4096] = "";
    CHECK_EQ(read(exiting.socket, text, 1), 0); /* until it has gone */
    CHECK(pread(errors, text, sizeof text - 1, 0) == 0, "the child said: %s", text);
    close(errors);
    child_finish(exiting);
}

static void free_after_the_driver_has_gone(void) {
    if (kept[1]) /* unless the test is being skipped */
        expect_closed("exiting");
}

static void exit_with_live_and_pending_blocks(int socket) {
    (void)socket;
    dup2(errors, STDERR_FILENO);
    CHECK_EQ(atexit(free_after_the_driver_has_gone), 0); /* the first in runs last */
    test_begin();
    keep_blocks();
    stream s = stream_create_on(0, true);
    char *pending = alloc(16 * MIB, s);
    if (running()->simulated)
        hold(s);
    queue_bytes(pending, 16 * MIB, 1, s);
    release(pending, s);
}

TEST(exit_with_live_and_pending_blocks_is_silent, ON_BOTH, .gpu = VMM, .streams = ATTACHED,
     .bare = true) {
    expect_silent_exit(exit_with_live_and_pending_blocks);
}

static void exit_beside_busy_threads(int socket) {
    exit_with_live_and_pending_blocks(socket);
    go_all();
    for (int i = 0; i < WORKERS; i++) {
        pthread_t worker;
        CHECK_EQ(pthread_create(&worker, NULL, work, NULL), 0);
        CHECK_EQ(pthread_detach(worker), 0);
    }
    await_rounds(50);
}

TEST(exit_while_other_threads_are_inside_is_silent, ON_BOTH, .gpu = VMM, .streams = UNATTACHED,
     .bare = true) {
    for (int i = 0; i < (running()->simulated && !is_sanitized() ? 40 : 1); i++)
        expect_silent_exit(exit_beside_busy_threads);
}

static void allocate_and_end(void *result) {
    CHECK_OK(sluice_set_tag("short-lived"));
    void *scratch = NULL;
    CHECK_OK(sluice_alloc(&scratch, 40 * MIB, 0, CU_STREAM_PER_THREAD));
    CHECK_OK(sluice_free(scratch, CU_STREAM_PER_THREAD));
    CHECK_OK(sluice_alloc((void **)result, KIB, 0, CU_STREAM_PER_THREAD));
    CHECK_FAILS(sluice_free(scratch, NULL), SLUICE_INVALID_POINTER, "");
}

TEST(a_thread_leaves_nothing_behind_but_its_live_blocks, ON_BOTH) {
    stream s = stream_create();
    uint64_t events_halfway = 0;
    for (int i = 0; i < 200; i++) {
        void *ptr = NULL;
        run_thread(allocate_and_end, (void *)&ptr);
        write_bytes(ptr, KIB, 1, s);
        release(ptr, s);
        events_halfway = i == 100 ? sim()->sluice_sim_live_events() : events_halfway;
    }
    CHECK_LE(sim()->sluice_sim_live_events(), events_halfway);
    CHECK(!sluice_get_tag() && !*sluice_last_error(), "another thread's state shows in this one");
}
