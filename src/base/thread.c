#include "base/thread.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers); /* the new thread inherits it */
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return error;
}

bool any_thread_is_named(const char *part) {
    glob_t files = {0};
    (void)glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &files);
    bool found = false;
    for (size_t i = 0; i < files.gl_pathc && !found; i++) {
        FILE *file = fopen(files.gl_pathv[i], "re");
        if (!file)
            continue; /* the thread has ended */
        char name[32];
        found = fgets(name, sizeof name, file) && strcasestr(name, part);
        (void)fclose(file);
    }
    globfree(&files);
    return found;
}
