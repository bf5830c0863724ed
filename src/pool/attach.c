#include "pool/attach.h"

#include "pool/context.h"
#include "pool/settle.h"

/* When a cache is emptied depends on timing, so under `deterministic` there are none. */
static sluice_status give_cache(pool *self, timeline *line, failure *why) {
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

static sluice_status attach(pool *self, const driver_scope *scope, CUstream stream, failure *why) {
    timeline *line = streams_attached(&self->streams, stream);
    if (!line)
        TRY(streams_identify_outside_capture(&self->streams, scope, stream, &line, why));
    TRY(give_cache(self, line, why));
    return streams_attach(&self->streams, line, why);
}

static sluice_status detach(pool *self, CUstream stream, failure *why) {
    timeline *line = streams_attached(&self->streams, stream);
    if (!line)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "stream %p is not attached to device %d",
                    (void *)stream, self->pages.card.ordinal);
    if (line->attachments > 1) {
        line->attachments--;
        return SLUICE_OK;
    }
    /* After this nobody may touch the stream, so all that it did must lie behind a fence. */
    drain_cache(self, line->number, true);
    TRY(streams_refuse_capture(line, why));
    TRY(timeline_fence(line, why));
    end_attachment(self, line);
    return SLUICE_OK;
}

sluice_status pool_attach(pool *self, CUstream stream, failure *why) {
    if (stream == CU_STREAM_PER_THREAD)
        return FAIL(why, SLUICE_INVALID_ARGUMENT,
                    "the per-thread default stream cannot be attached, since it is another stream "
                    "in each thread; it works unattached");
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    return pool_leave_and_unlock(self, &scope, attach(self, &scope, canonical_stream(stream), why));
}

sluice_status pool_detach(pool *self, CUstream stream, failure *why) {
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    return pool_leave_and_unlock(self, &scope, detach(self, canonical_stream(stream), why));
}
