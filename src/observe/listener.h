/* The control socket's listening end: making it, admitting clients, and removing it. */
#ifndef SLUICE_OBSERVE_LISTENER_H
#define SLUICE_OBSERVE_LISTENER_H

#include "base/endpoint.h"

#include <limits.h>
#include <stdatomic.h>

/* But for `descriptor`, fixed once opened. */
typedef struct listener {
    atomic_int descriptor; /* or -1 */
    ino_t identity;
    pid_t owner;
    char path[PATH_MAX + sizeof(endpoint_name)]; /* empty if it is abstract */
} listener;

/* `directory` is empty for an abstract socket. */
sluice_status listener_open(listener *self, const char *directory, failure *why);

/* False once the program closes the descriptor, as daemons do: the number may now be its own. */
bool listener_is_open(listener *self);

/* An admitted client's descriptor, or -1 with errno set: EACCES if one was turned away. */
int listener_accept(listener *self);

void listener_close(listener *self);

/* Does nothing in any process but the one that made the file. */
void listener_remove_file(const listener *self);

#endif
