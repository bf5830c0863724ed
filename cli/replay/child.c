#include "replay/child.h"

#include "replay/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* In memory that both processes share. */
typedef struct outcome {
    bool finished;
    sluice_status status;
    failure why;
    max_align_t answer[];
} outcome;

static sluice_status fork_and_wait(child_work work, const void *input, outcome *shared,
                                   failure *why) {
    progress_erase();
    pid_t child = fork();
    if (child < 0)
        return FAIL(why, SLUICE_OUT_OF_HOST_MEMORY, "cannot start a process: %s", strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* an orphan would keep the GPU's memory */
        shared->status = work(input, shared->answer, &shared->why);
        shared->finished = true;
        progress_erase();
        _exit(0);
    }
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR)
        continue;
    if (!shared->finished)
        return FAIL(why, SLUICE_DRIVER_ERROR, "a trial's process ended early: %s",
                    WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : "it exited");
    *why = shared->why;
    return shared->status;
}

sluice_status run_in_child(child_work work, const void *input, void *answer, size_t answer_size,
                           failure *why) {
    const size_t size = sizeof(outcome) + answer_size;
    outcome *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = fork_and_wait(work, input, shared, why);
    memcpy(answer, shared->answer, answer_size);
    munmap(shared, size);
    return status;
}
