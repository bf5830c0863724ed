#include "memory/migrate.h"

#include "base/clock.h"

#include <time.h>

/* The old page has just been there, so mapping it again fails only if the driver is failing at
 * everything, or if a neighbour has taken the last memory for page tables. That passes, since each
 * process restores its headroom, and the program cannot go on without the page. */
enum { TRIES_TO_RESTORE = 8 };
#define PATIENCE_WITH_A_FULL_CARD (10 * SECOND)

static uint64_t address_of(slot_ref place) {
    return slot_address(place.table, place.slot);
}

static page *page_in(slot_ref place) {
    return place.table->pages[place.slot];
}

sluice_status copy_stream_open(CUstream *stream, failure *why) {
    return CUDA_STATUS(why, cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

void copy_stream_close(CUstream stream) {
    CUDA_CLEAN_UP(cuStreamDestroy_v2, stream);
}

sluice_status queue_page_copy(CUstream stream, slot_ref place, const page *host_page, direction way,
                              failure *why) {
    uint64_t slot = address_of(place);
    uint64_t window = host_page->window;
    uint64_t size = host_page->size;
    if (!host_page->is_pageable)
        return CUDA_STATUS(why, cuMemcpyDtoDAsync_v2, way == TO_HOST ? window : slot,
                           way == TO_HOST ? slot : window, size, stream);
    void *memory = (void *)(uintptr_t)window;
    return way == TO_HOST ? CUDA_STATUS(why, cuMemcpyDtoHAsync_v2, memory, slot, size, stream)
                          : CUDA_STATUS(why, cuMemcpyHtoDAsync_v2, slot, memory, size, stream);
}

sluice_status finish_page_copies(CUstream stream, failure *why) {
    sluice_status status = CUDA_STATUS(why, cuStreamSynchronize, stream);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuStreamSynchronize, stream);
    return status;
}

static sluice_status map_at(const tier *self, slot_ref place, const page *item, failure *why) {
    return card_map_handle(&self->card, address_of(place), item->size, item->handle, why);
}

static void map_old_page(const tier *self, migration *item) {
    failure ignored;
    uint64_t deadline = clock_now() + PATIENCE_WITH_A_FULL_CARD;
    for (int tries = 1; !item->is_left_unmapped; tries++) {
        sluice_status status = map_at(self, item->place, page_in(item->place), &ignored);
        if (status == SLUICE_OK)
            return;
        /* The pool's lock stays held, as for all of a move. */
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        item->is_left_unmapped =
            status == SLUICE_OUT_OF_MEMORY ? clock_now() > deadline : tries >= TRIES_TO_RESTORE;
    }
}

/* The table keeps the old page until `commit`. */
static sluice_status remap(const tier *self, migration *item, failure *why) {
    TRY(CUDA_STATUS(why, cuMemUnmap, address_of(item->place), item->page->size));
    sluice_status status = map_at(self, item->place, item->page, why);
    if (status != SLUICE_OK)
        map_old_page(self, item);
    return status;
}

static void undo_remap(const tier *self, migration *item) {
    CUDA_CLEAN_UP(cuMemUnmap, address_of(item->place), item->page->size);
    map_old_page(self, item);
}

static void commit(migration *item) {
    page_table *table = item->place.table;
    page *old = page_in(item->place);
    page *fresh = item->page;
    fresh->mappings = 1;
    fresh->rest = old->rest;
    fresh->last_work = old->last_work;
    old->mappings = 0;
    table->pages[item->place.slot] = fresh;
    table->host_count = table->host_count + fresh->on_host - old->on_host;
    bit_assign(table->on_host, item->place.slot, fresh->on_host);
    item->page = old;
}

/* All copies are queued first, and each slot is remapped while the later ones are being copied. */
static sluice_status send_out(const tier *self, CUstream stream, migration *items, size_t count,
                              CUevent *copied, failure *why) {
    for (size_t i = 0; i < count; i++) {
        TRY(queue_page_copy(stream, items[i].place, items[i].page, TO_HOST, why));
        TRY(CUDA_STATUS(why, cuEventCreate, &copied[i], CU_EVENT_DISABLE_TIMING));
        TRY(CUDA_STATUS(why, cuEventRecord, copied[i], stream));
    }
    for (size_t i = 0; i < count; i++) {
        TRY(CUDA_STATUS(why, cuEventSynchronize, copied[i]));
        TRY(remap(self, &items[i], why));
        commit(&items[i]);
    }
    return SLUICE_OK;
}

/* Each copy runs while the next slot is being remapped. Until the copies are known to have ended,
 * only the old pages have the contents. */
static sluice_status bring_in(const tier *self, CUstream stream, migration *items, size_t count,
                              failure *why) {
    sluice_status status = SLUICE_OK;
    size_t queued = 0;
    for (; queued < count; queued++) {
        migration *item = &items[queued];
        status = remap(self, item, why);
        if (status != SLUICE_OK)
            break;
        status = queue_page_copy(stream, item->place, page_in(item->place), TO_CARD, why);
        if (status != SLUICE_OK) {
            undo_remap(self, item);
            break;
        }
    }
    sluice_status finished = finish_page_copies(stream, why);
    for (size_t i = 0; i < queued; i++) {
        if (finished == SLUICE_OK)
            commit(&items[i]);
        else
            undo_remap(self, &items[i]);
    }
    return finished == SLUICE_OK ? status : finished;
}

sluice_status migrate(const tier *self, CUstream stream, migration *items, size_t count,
                      failure *why) {
    CHECK(count <= PAGES_MIGRATED_AT_ONCE);
    if (count == 0)
        return SLUICE_OK;
    if (!items[0].page->on_host)
        return bring_in(self, stream, items, count, why);
    CUevent copied[PAGES_MIGRATED_AT_ONCE] = {0};
    sluice_status status = send_out(self, stream, items, count, copied, why);
    failure ignored;
    if (status != SLUICE_OK)
        (void)finish_page_copies(stream, &ignored);
    for (size_t i = 0; i < count && copied[i]; i++)
        CUDA_CLEAN_UP(cuEventDestroy_v2, copied[i]);
    return status;
}
