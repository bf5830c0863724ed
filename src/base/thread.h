#ifndef SLUICE_BASE_THREAD_H
#define SLUICE_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread with every signal blocked, since those are the program's. Returns an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Whether the name of one of the process's threads contains this, in either case. It reads a file
 * for each thread. */
bool any_thread_is_named(const char *part);

#endif
