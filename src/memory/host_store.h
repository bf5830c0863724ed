/* Pinned host memory for the contents of paused pages. Pinning is twenty times slower than copying,
 * so the chunks are kept for the next pause. */
#ifndef SLUICE_MEMORY_HOST_STORE_H
#define SLUICE_MEMORY_HOST_STORE_H

#include "base/failure.h"

#include <stdbool.h>

typedef struct host_chunk {
    struct host_chunk *next;
    char *memory;
    uint64_t size;
    const void *user;       /* who has contents in it, or NULL */
    uint64_t surplus_since; /* when it was first seen with no block left to save, or 0 */
    unsigned last_account;  /* on whose behalf it was last used */
} host_chunk;

/* These two may wait for the GPU, so no lock may be held. They need a driver scope. */
sluice_status host_chunk_create(host_chunk **created, uint64_t size, failure *why);
void host_chunks_destroy(host_chunk *list);

#define ANY_ACCOUNT (~0U)

/* Takes the chunks that have no user out of a list. */
host_chunk *host_chunks_take_unused(host_chunk **list, unsigned last_account);

/* After a reset, which has freed their memory. */
void host_chunks_forget(host_chunk **list);

#endif
