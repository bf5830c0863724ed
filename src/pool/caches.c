#include "pool/caches.h"

bool drain_cache(pool *self, unsigned timeline_number, bool close) {
    cache *drained = cache_of(self, timeline_number);
    block_id list = drained ? cache_empty(drained, close) : 0;
    for (block_id id = list; id;) {
        block *item = block_at(&self->store, id);
        id = item->next_in_cache;
        index_unlink(&self->index, &self->store,
                     index_link(&self->index, &self->store, item->start));
        timeline_want(self->streams.timelines[timeline_number], item->stamp);
        heap_free(heap_of(self, item), item, item->stamp);
    }
    return list != 0;
}

bool drain_caches(pool *self, bool close) {
    bool any = false;
    for (unsigned number = 1; number <= self->streams.count; number++)
        any |= drain_cache(self, number, close);
    return any;
}

void lock_caches(const pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            lock_acquire(&cache_of(self, number)->lock);
    }
}

void unlock_caches(const pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            lock_release(&cache_of(self, number)->lock);
    }
}

void update_accounts(pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            cache_report_to_accounts(cache_of(self, number));
    }
}

/* When a cache is emptied depends on timing, so under `deterministic` there are none. */
sluice_status give_cache(pool *self, timeline *line, failure *why) {
    if (self->deterministic || cache_of(self, line->number))
        return SLUICE_OK;
    cache *added = cache_create(line, &self->store, &self->usage, self->accounts);
    if (!added)
        return FAIL_HOST_MEMORY(why);
    atomic_store_explicit(&self->caches[line->number], added, memory_order_release);
    return SLUICE_OK;
}

sluice_status contract_timeline(pool *self, CUstream stream, sluice_contract contract,
                                timeline **found, failure *why) {
    TRY(owned_timeline(&self->streams, stream, contract, found, why));
    timeline *owned = *found;
    if (!owned->tenant.stream || owned->uses_cache || self->deterministic)
        return SLUICE_OK;
    const timeline *attached = streams_attached(&self->streams, stream);
    if (!attached)
        return SLUICE_OK;
    TRY(give_cache(self, owned, why));
    owned->uses_cache = true;
    cache *streams_own = cache_of(self, attached->number);
    atomic_store(&streams_own->owned[contract_client(contract)], cache_of(self, owned->number));
    atomic_store(&streams_own->has_owned, true);
    return SLUICE_OK;
}

void end_attachment(pool *self, timeline *attached) {
    cache *streams_own = cache_of(self, attached->number);
    for (unsigned client = 0; streams_own && client < OWNING_CLIENTS; client++) {
        const cache *owned = atomic_exchange(&streams_own->owned[client], NULL);
        if (!owned)
            continue;
        drain_cache(self, owned->timeline->number, true);
        owned->timeline->uses_cache = false;
        atomic_store(&streams_own->has_owned, false);
    }
    streams_detach(&self->streams, attached);
}
