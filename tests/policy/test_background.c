/* The background thread as a guest in the process. */
#include "shorthands.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Counts the threads named "sluice", and reads the kernel's status text of the last. */
static size_t read_thread_status(char *status, size_t capacity) {
    glob_t paths;
    CHECK_EQ(glob("/proc/self/task/*/status", 0, NULL, &paths), 0);
    size_t count = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        FILE *file = fopen(paths.gl_pathv[i], "r");
        CHECK(file, "cannot open %s", paths.gl_pathv[i]);
        char name[64];
        if (fgets(name, sizeof name, file) && strcmp(name, "Name:\tsluice\n") == 0) {
            status[fread(status, 1, capacity - 1, file)] = '\0';
            count++;
        }
        fclose(file);
    }
    globfree(&paths);
    return count;
}

static size_t background_threads(void) {
    char status[8192];
    return read_thread_status(status, sizeof status);
}

static uint64_t thread_field(const char *label, int base) {
    char status[8192] = "";
    CHECK_EQ(read_thread_status(status, sizeof status), 1);
    const char *line = strstr(status, label);
    if (!line)
        test_skip("this kernel does not report it");
    return strtoull(line + strlen(label), NULL, base);
}

TEST(one_thread_starts_at_first_use, .card = 64 * MIB, .settings = "idle=1s",
     .simulator = "devices=2", .backends = VMM, .streams = UNATTACHED) {
    CHECK_EQ(stats_now().held, 0);
    CHECK_OK(sluice_set_tag("model"));
    CHECK_EQ(background_threads(), 0);
    for (int device = 0; device < 2; device++) {
        block_free(block_alloc(8 * MIB, stream_default(device)));
        CHECK_EQ(background_threads(), 1);
    }
    pass_time(2 * SECOND);
    CHECK_EQ(sim()->sluice_sim_held(0) + sim()->sluice_sim_held(1), 0);
}

TEST(the_thread_blocks_all_signals, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    sigset_t callers;
    sigemptyset(&callers);
    sigaddset(&callers, SIGUSR1);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &callers, NULL), 0);
    block_alloc(KIB, stream_create());
    pass_time(SECOND); /* a thread blocks everything until it has started */

    CHECK_EQ(pthread_sigmask(SIG_SETMASK, NULL, &callers), 0);
    uint64_t blocked = thread_field("\nSigBlk:", 16);
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (number == SIGKILL || number == SIGSTOP || (number > SIGSYS && number < SIGRTMIN))
            continue; /* the kernel's, and the C library's */
        CHECK((blocked >> (number - 1)) & 1, "signal %d is not blocked", number);
        CHECK_EQ(sigismember(&callers, number), number == SIGUSR1);
    }
}

static void check_that_the_driver_is_left_alone(void) {
    pass_time(3 * SECOND);
    uint64_t calls = sim()->sluice_sim_calls(NULL);
    pass_time(10 * SECOND);
    CHECK_EQ(sim()->sluice_sim_calls(NULL), calls);
}

TEST(with_nothing_to_give_back_the_driver_is_not_called, .card = 64 * MIB,
     .settings = "idle=1s,headroom=8MiB", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(16 * MIB, s);
    tagged_block("model", KIB, s);
    check_that_the_driver_is_left_alone();
    block_free(block_alloc(32 * MIB, s));
    check_that_the_driver_is_left_alone();
    CHECK_OK(sluice_configure("log=off"));
    end_tag("model"); /* with its block still live */
    check_that_the_driver_is_left_alone();
}

TEST(under_fixed_the_driver_is_not_called, .card = 64 * MIB, .limit = 32 * MIB,
     .settings = "policy=fixed,idle=1s,headroom=8MiB", .backends = VMM | PLAIN) {
    block_free(block_alloc(16 * MIB, stream_create()));
    check_that_the_driver_is_left_alone();
}

/* A thread that ticks never sleeps for three periods on end, however long one waits for that. */
static bool falls_asleep(void) {
    for (int attempt = 0; attempt < 20; attempt++) {
        uint64_t switches = thread_field("\nvoluntary_ctxt_switches:", 10);
        pass_time(750 * MILLISECOND);
        if (sim()->sluice_sim_held(0) == 16 * MIB &&
            thread_field("\nvoluntary_ctxt_switches:", 10) == switches)
            return true;
    }
    return false;
}

TEST(with_nothing_to_give_back_the_thread_does_not_wake, .card = 64 * MIB,
     .settings = "idle=0,headroom=8MiB", .simulator = "clock=real", .backends = VMM,
     .streams = ATTACHED) {
    stream s = stream_create();
    buffer kept = tagged_buffer(NULL, 16 * MIB, s);
    buffer_free(tagged_buffer("model", 32 * MIB, s));
    CHECK(falls_asleep(), "the thread keeps waking, or keeps the cache");
    CHECK_LE(1, thread_field("\nvoluntary_ctxt_switches:", 10));
    buffer_check_and_free(kept);
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
}

TEST(no_context_appears_on_an_unused_gpu, .card = 64 * MIB, .settings = "idle=1s,headroom=8MiB",
     .simulator = "devices=3", .device = 1, .backends = VMM | PLAIN) {
    block_free(tagged_block("model", 60 * MIB, stream_create()));
    pass_time(2 * SECOND);
    CHECK_EQ(sim()->sluice_sim_held(1), 0);
    CHECK_EQ(tag_stats(0, "model").allocations, 0);
    end_tag("model");
    set_limit(32 * MIB);
    pass_time(2 * SECOND);
    for (int ordinal = 0; ordinal < 3; ordinal++) {
        CUdevice device = 0;
        unsigned flags = 0;
        int active = 0;
        CUDA(cuDeviceGet, (&device, ordinal));
        CUDA(cuDevicePrimaryCtxGetState, (device, &flags, &active));
        CHECK_EQ(active, ordinal == 1);
    }
}

typedef struct worker {
    const char *tag;
    uint64_t seed;
} worker;

static void allocate_beside_the_thread(void *item) {
    worker *self = item;
    stream s = stream_create();
    for (int round = 0; round < 150; round++) {
        buffer buffers[4];
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffers[i] = tagged_buffer(self->tag, KIB << random_below(&self->seed, 14), s);
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_check_and_free(buffers[i]);
        if (self->tag && round % 50 == 0)
            CHECK_OK(sluice_end_tag(self->tag, NULL, NULL));
        pass_time(random_below(&self->seed, 10 * MILLISECOND));
    }
    stream_destroy(s);
}

TEST(the_thread_runs_safely_beside_allocating_threads, .card = 512 * MIB,
     .settings = "idle=0,headroom=8MiB", .simulator = "clock=real", .backends = VMM | PLAIN) {
    worker workers[] = {{NULL, 1}, {NULL, 2}, {"a", 3}, {"b", 4}};
    run_threads(allocate_beside_the_thread, workers, sizeof *workers, COUNT_OF(workers));
    for (int look = 0; look < 400 && stats_now().held; look++)
        pass_time(50 * MILLISECOND);
    CHECK_EQ(stats_now().held, 0);
}
