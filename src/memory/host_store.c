#include "memory/host_store.h"

#include "base/lock.h"
#include "base/size.h"
#include "driver/driver.h"

#include <stdlib.h>

sluice_status host_chunk_create(host_chunk **created, uint64_t size, failure *why) {
    lock_check_none_held();
    host_chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk)
        return FAIL_HOST_MEMORY(why);
    void *memory = NULL;
    sluice_status status = CUDA_STATUS(why, cuMemHostAlloc, &memory, size, 0);
    if (status != SLUICE_OK) {
        free(chunk);
        if (status != SLUICE_OUT_OF_MEMORY)
            return status;
        return FAIL(why, SLUICE_OUT_OF_HOST_MEMORY, "cannot pin %s more of host memory",
                    size_text(size).text);
    }
    chunk->memory = memory;
    chunk->size = size;
    *created = chunk;
    return SLUICE_OK;
}

void host_chunks_destroy(host_chunk *list) {
    lock_check_none_held();
    for (const host_chunk *chunk = list; chunk; chunk = chunk->next)
        CUDA_CLEAN_UP(cuMemFreeHost, chunk->memory);
    host_chunks_forget(&list);
}

host_chunk *host_chunks_take_unused(host_chunk **list, unsigned last_account) {
    host_chunk *taken = NULL;
    while (*list) {
        host_chunk *chunk = *list;
        if (chunk->user || (last_account != ANY_ACCOUNT && chunk->last_account != last_account)) {
            list = &chunk->next;
            continue;
        }
        *list = chunk->next;
        chunk->next = taken;
        taken = chunk;
    }
    return taken;
}

void host_chunks_forget(host_chunk **list) {
    while (*list) {
        host_chunk *chunk = *list;
        *list = chunk->next;
        free(chunk);
    }
}
