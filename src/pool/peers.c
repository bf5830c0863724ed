/* Letting other devices reach memory that is already there. New memory asks the card's list. */
#include "pool/context.h"

static sluice_status grant_pages(const card *gpu, const page_table *table, failure *why) {
    for (size_t end = slot_count(table); (end = bits_end_of_last(table->mapped, 0, end)) > 0;) {
        size_t first = end - 1;
        while (first > 0 && bit_is_set(table->mapped, first - 1))
            first--;
        CUresult result =
            card_grant_access(gpu, slot_address(table, first), (end - first) * slot_size(table));
        TRY(driver_status(result, "cuMemSetAccess", why));
        end = first;
    }
    return SLUICE_OK;
}

static sluice_status grant_all(const pool *self, failure *why) {
    const card *gpu = &self->tier.card;
    bool has_plain_segments = false;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (each->backing == BACKING_PAGES)
            TRY(grant_pages(gpu, &each->table, why));
        else if (each->backing == BACKING_HANDLE)
            TRY(driver_status(card_grant_access(gpu, each->table.start, each->table.size),
                              "cuMemSetAccess", why));
        else
            has_plain_segments = true;
    }
    return has_plain_segments ? card_let_peers_reach_segments(gpu, why) : SLUICE_OK;
}

static sluice_status add_peer(pool *self, const card *other, failure *why) {
    card *gpu = &self->tier.card;
    int can_reach = 0;
    TRY(CUDA_STATUS(why, cuDeviceCanAccessPeer, &can_reach, other->device, gpu->device));
    for (unsigned i = 0; i < gpu->peer_count; i++)
        can_reach &= gpu->peers[i].device != other->device; /* from a start that then failed */
    if (!can_reach)
        return SLUICE_OK;
    driver_scope scope;
    TRY(pool_enter_driver(self, &scope, why));
    gpu->peers[gpu->peer_count++] = (peer){other->ordinal, other->device, other->context};
    sluice_status status = grant_all(self, why);
    gpu->peer_count -= status != SLUICE_OK;
    driver_leave(&scope);
    return status;
}

sluice_status pool_add_peer(pool *self, const card *other, failure *why) {
    lock_acquire(&self->lock);
    sluice_status status = add_peer(self, other, why);
    lock_release(&self->lock);
    return status;
}
