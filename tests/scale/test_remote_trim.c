/* The background thread answers `sluice trim`, and must not wait for the GPU to do so. */
#include "scale.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void trim_from_outside(char *directory) {
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    char *command[] = {COMMAND_PATH, "trim", "--pid", pid, "--control", directory, NULL};
    pid_t child = 0;
    int status = 0;
    CHECK_EQ(posix_spawn(&child, COMMAND_PATH, NULL, NULL, command, environ), 0);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static void trim_beside_unfinished_work(void *directory) {
    char control[64];
    snprintf(control, sizeof control, "control=%s", (char *)directory);
    CHECK_OK(sluice_configure(control));
    stream s = stream_create();
    block_free(block_alloc(GIB, s));
    trim_on(0, SIZE_MAX, SLUICE_WAIT); /* so that the free is seen to have finished */
    hold(s);
    trim_from_outside(directory);
    CHECK(stream_is_held_up(s), "the background thread waited for the GPU's work to end");
}

static void check_that_the_trim_does_not_wait(void) {
    char directory[] = "/tmp/sluice-control-XXXXXX";
    CHECK(mkdtemp(directory), "cannot make a directory");
    bool passed = passes_in_child(trim_beside_unfinished_work, directory);
    rmdir(directory);
    CHECK(passed, "the child failed");
}

TEST(a_remote_trim_does_not_wait_for_the_gpu, AT_SCALE, .backends = VMM | PLAIN, .bare = true) {
    check_that_the_trim_does_not_wait();
}

TEST(a_deterministic_remote_trim_does_not_wait_for_the_gpu, AT_SCALE,
     .settings = "deterministic=true", .backends = VMM | PLAIN, .bare = true) {
    check_that_the_trim_does_not_wait();
}
