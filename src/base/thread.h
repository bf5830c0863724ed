#ifndef SLUICE_BASE_THREAD_H
#define SLUICE_BASE_THREAD_H

#include <pthread.h>

/* Starts a thread with every signal blocked, since those are the program's. Returns an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The same for one that nobody joins. With `name` NULL it keeps the caller's. */
int thread_start_detached(const char *name, void *(*run)(void *), void *argument);

/* Of this process. UINT_MAX if the names cannot be read. */
unsigned thread_count_named(const char *wanted);

#endif
