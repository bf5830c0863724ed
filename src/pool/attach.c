/* Attaching and detaching streams. */
#include "pool/caches.h"
#include "pool/context.h"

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
                    (void *)stream, self->tier.card.ordinal);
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
