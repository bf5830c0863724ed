#include "scope/backup.h"

#include "pool/survey.h"

#include <stdlib.h>

#define LARGEST_CHUNK (256 * MIB)

/* Stands in `saved` for a page that must come back, though its contents need not. */
static char no_contents;

static bool list_region(const pool *self, region *the_region, bool only_saved, page_list *list) {
    page_table *table = &the_region->table;
    size_t slot = 0;
    for (const block *item = the_region->lowest; item; item = block_above(&self->store, item)) {
        if (!block_is_needed(self, item))
            continue;
        for (slot = max_u64(slot, slot_at(table, item->start));
             slot < slot_from(table, block_end(item)); slot++) {
            if (only_saved ? !the_region->saved[slot] : !bit_is_set(table->mapped, slot))
                continue;
            if (!ARRAY_RESERVE(list, 1))
                return false;
            list->items[list->count++] = (saved_page){{table, slot}, &the_region->saved[slot]};
        }
    }
    return true;
}

/* The large pages come first, so that every page is aligned in its chunk, and none is left over. */
static bool list_pages(const pool *self, const owner *paused, bool only_saved, page_list *list) {
    for (region *each = NULL; (each = owner_next_region(paused, each));) {
        if (!each->saved)
            each->saved = calloc(slot_count(&each->table), sizeof *each->saved);
        if (!each->saved || !list_region(self, each, only_saved, list))
            return false;
    }
    return true;
}

bool backup_list(const pool *self, const owner *paused, page_list *list) {
    return list_pages(self, paused, true, list);
}

static sluice_status take_chunk(pool *self, const owner *paused, uint64_t least, uint64_t wanted,
                                host_chunk **taken, failure *why) {
    *taken = self->host_chunks;
    while (*taken && ((*taken)->user || (*taken)->size < least))
        *taken = (*taken)->next;
    if (!*taken) {
        lock_release(&self->lock);
        sluice_status status = host_chunk_create(taken, min_u64(wanted, LARGEST_CHUNK), why);
        lock_acquire(&self->lock);
        TRY(status);
        (*taken)->next = self->host_chunks;
        self->host_chunks = *taken;
    }
    (*taken)->user = paused;
    (*taken)->surplus_since = 0;
    (*taken)->last_account = paused->account->number;
    return SLUICE_OK;
}

static sluice_status find_host_room(pool *self, const owner *paused, const page_list *list,
                                    failure *why) {
    uint64_t left = 0;
    for (size_t i = 0; i < list->count; i++)
        left += slot_size(list->items[i].place.table);
    host_chunk *chunk = NULL;
    uint64_t used = 0;
    for (size_t i = 0; i < list->count; i++) {
        uint64_t size = slot_size(list->items[i].place.table);
        if (!chunk || used + size > chunk->size) {
            TRY(take_chunk(self, paused, size, left, &chunk, why));
            used = 0;
        }
        *list->items[i].contents = chunk->memory + used;
        used += size;
        left -= size;
    }
    return SLUICE_OK;
}

static sluice_status queue_copies(const page_list *list, bool to_host, CUstream stream,
                                  failure *why) {
    for (size_t i = 0; i < list->count; i++) {
        const saved_page *item = &list->items[i];
        uint64_t address = slot_address(item->place.table, item->place.slot);
        uint64_t size = slot_size(item->place.table);
        if (*item->contents == &no_contents)
            continue;
        TRY(to_host
                ? CUDA_STATUS(why, cuMemcpyDtoHAsync_v2, *item->contents, address, size, stream)
                : CUDA_STATUS(why, cuMemcpyHtoDAsync_v2, address, *item->contents, size, stream));
    }
    return SLUICE_OK;
}

static sluice_status copy_on_own_stream(const page_list *list, bool to_host, failure *why) {
    CUstream stream = NULL;
    TRY(CUDA_STATUS(why, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    sluice_status status = queue_copies(list, to_host, stream, why);
    if (status == SLUICE_OK)
        status = CUDA_STATUS(why, cuStreamSynchronize, stream);
    if (status != SLUICE_OK) /* the copies that were queued must not outlive this call */
        CUDA_CLEAN_UP(cuStreamSynchronize, stream);
    CUDA_CLEAN_UP(cuStreamDestroy_v2, stream);
    return status;
}

/* The owner is frozen, so its tables hold still. */
static sluice_status copy(pool *self, const page_list *list, bool to_host, failure *why) {
    if (list->count == 0)
        return SLUICE_OK;
    lock_release(&self->lock);
    lock_check_none_held();
    sluice_status status = copy_on_own_stream(list, to_host, why);
    lock_acquire(&self->lock);
    return status;
}

sluice_status backup_save(pool *self, owner *paused, bool with_contents, failure *why) {
    page_list list = {0};
    sluice_status status =
        list_pages(self, paused, false, &list) ? SLUICE_OK : FAIL_HOST_MEMORY(why);
    for (size_t i = 0; i < list.count; i++)
        *list.items[i].contents = &no_contents;
    if (status == SLUICE_OK && with_contents)
        status = find_host_room(self, paused, &list, why);
    if (status == SLUICE_OK && with_contents)
        status = copy(self, &list, true, why);
    free(list.items);
    return status;
}

sluice_status backup_restore(pool *self, const page_list *list, failure *why) {
    return copy(self, list, false, why);
}

void backup_forget_contents(const page_list *list, size_t first) {
    for (size_t i = first; i < list->count; i++)
        *list->items[i].contents = &no_contents;
}
