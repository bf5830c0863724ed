/* Threads, child processes, host memory and random numbers. */
#ifndef SLUICE_SUPPORT_PROCESS_H
#define SLUICE_SUPPORT_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Runs `body` on each of `count` items at once, in new threads with no context, and waits. */
void run_threads(void (*body)(void *item), void *items, size_t item_size, size_t count);
void run_thread(void (*body)(void *item), void *item);
bool threads_are_running(void);

/* Runs `body` between test_begin and test_end in a child process, and so on a fresh library, for a
 * bare test. Returns whether it passed. It can answer through shared_memory. */
bool passes_in_child(void (*body)(void *item), void *item);

/* Zeroed, and shared with later children. It is never freed. */
void *shared_memory(size_t size);

/* Whether a sanitizer is built in. It makes every step many times slower. */
bool is_sanitized(void);

/* This process's resident bytes. Skips the test under a sanitizer, which would add its own. */
uint64_t host_memory(void);

/* A number below `bound`, which must not be 0. A state is seeded by assigning to it. */
uint64_t random_below(uint64_t *state, uint64_t bound);

#endif
