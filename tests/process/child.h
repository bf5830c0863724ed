/* A forked child, and a Unix socket to it. It can use CUDA only if its parent had not yet. */
#ifndef SLUICE_PROCESS_TESTS_CHILD_H
#define SLUICE_PROCESS_TESTS_CHILD_H

#include "memory.h"

#include <sys/types.h>

typedef struct child {
    pid_t id;
    int socket;
} child;

/* The child calls `exit` after `body`. */
child child_start(void (*body)(int socket));

/* Checks that it ends with status 0. If it was skipped, so is the test. */
void child_finish(child running_child);

void send_data(int socket, const void *data, size_t size);
void receive_data(int socket, void *data, size_t size);
void send_turn(int socket);
void await_turn(int socket);

void send_pages(int socket, const exported *pages);
exported receive_pages(int socket);

#endif
