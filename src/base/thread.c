#include "base/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers); /* the new thread inherits it */
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return error;
}

int thread_start_detached(const char *name, void *(*run)(void *), void *argument) {
    pthread_t thread;
    int error = thread_start(&thread, run, argument);
    if (error)
        return error;
    if (name)
        (void)pthread_setname_np(thread, name);
    pthread_detach(thread);
    return 0;
}

/* Returns an errno, or 0. A thread that has just ended has no name. */
static int read_name(int folder, const char *thread, char *name, size_t size) {
    char path[NAME_MAX + sizeof "/comm"];
    (void)snprintf(path, sizeof path, "%s/comm", thread);
    int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT || errno == ESRCH ? 0 : errno;
    ssize_t length = read(file, name, size);
    close(file);
    name[length > 0 ? length - 1 : 0] = '\0'; /* in the newline's place */
    return 0;
}

static unsigned count_in_one_listing(const char *wanted) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return UINT_MAX;
    unsigned count = 0;
    int error = 0;
    for (const struct dirent *each; !error && (each = readdir(threads));) {
        char name[32] = "";
        if (each->d_name[0] != '.')
            error = read_name(dirfd(threads), each->d_name, name, sizeof name);
        count += strcmp(name, wanted) == 0;
    }
    closedir(threads);
    return error ? UINT_MAX : count;
}

/* The kernel's listing can skip a thread when an older one ends just then. */
unsigned thread_count_named(const char *wanted) {
    unsigned first = count_in_one_listing(wanted);
    unsigned second = count_in_one_listing(wanted);
    return first > second ? first : second;
}
