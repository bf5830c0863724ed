#include "scope/announce.h"

#include "pool/context.h"
#include "pool/kept.h"
#include "pool/owner.h"
#include "pool/plan.h"
#include "pool/settle.h"
#include "scope/capture.h"
#include "scope/graph_pool.h"

static announcement *find_announcement(const pool *self, CUstream stream) {
    for (size_t i = 0; i < self->announcements.count; i++) {
        announcement *each = &self->announcements.items[i];
        if (each->stream == stream && each->thread == thread_of_stream(stream))
            return each;
    }
    return NULL;
}

/* Under `deterministic` a capture may not ask what has finished, so the pool's frees are waited
 * for. */
static sluice_status finish_eager_frees(pool *self, owner *home, failure *why) {
    stamp_set *work = NULL;
    bool has_memory = stamp_set_reserve(&work, 1);
    for (const block *item = NULL; has_memory && (item = owner_next_block(home, item));)
        has_memory = item->state == BLOCK_TAKEN ||
                     add_work_on(self, item, item->start, block_end(item), &work);
    has_memory = has_memory && stamp_set_insert_all(&work, home->graphs.eager_work);
    home->users++;
    sluice_status status = has_memory ? SLUICE_OK : FAIL_HOST_MEMORY(why);
    if (status == SLUICE_OK)
        status = wait_for_fences(self, work, "announcing a capture", why);
    home->users--;
    stamp_set_release(work);
    share_finished(self, &home->small, 0);
    share_finished(self, &home->large, 0);
    return status;
}

static sluice_status announce(pool *self, const driver_scope *scope, CUstream stream,
                              sluice_graph_pool handle, failure *why) {
    announcement added = {.stream = stream, .thread = thread_of_stream(stream)};
    if (stream == CU_STREAM_LEGACY)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the legacy default stream cannot be captured");
    owner *home = NULL;
    if (handle && self->deterministic) {
        TRY(graph_pool_find(self, handle, &home, why));
        TRY(finish_eager_frees(self, home, why)); /* first, as it lets go of the lock */
    }
    if (find_announcement(self, stream))
        return FAIL(why, SLUICE_INVALID_STATE, "a capture on stream %p is already announced",
                    (void *)stream);
    if (handle) {
        TRY(graph_pool_find(self, handle, &added.graph_pool, why));
        TRY(refuse_if_announced(self, added.graph_pool, why));
    }
    if (!ARRAY_RESERVE(&self->announcements, 1))
        return FAIL_HOST_MEMORY(why);

    /* Naming the stream now makes it known, so that its work before the capture can be fenced
     * after. */
    timeline *line = streams_attached(&self->streams, stream);
    TRY(line ? streams_refuse_capture(line, why)
             : streams_identify_outside_capture(&self->streams, scope, stream, &line, why));
    drain_caches(self, true);
    TRY(streams_fence_attached(&self->streams, why));
    if (added.graph_pool) {
        TRY(keep_older_blocks(self, added.graph_pool, stream, why));
        added.graph_pool->graphs.is_announced = true;
    }
    added.timeline = line;
    line->users++;
    self->announcements.items[self->announcements.count++] = added;
    self->streams.captures_announced++;
    return SLUICE_OK;
}

sluice_status announce_capture(pool *self, CUstream stream, sluice_graph_pool handle,
                               failure *why) {
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    return pool_leave_and_unlock(self, &scope,
                                 announce(self, &scope, canonical_stream(stream), handle, why));
}

/* A graph that made no call has nothing to tell of its death, yet it may use the pool's blocks. */
static void keep_for_unwatched_graph(owner *home) {
    if (home->small.region_count || home->large.region_count || home->graphs.keeper)
        graph_pool_live_with_handle(home);
}

static sluice_status end_announced(pool *self, const driver_scope *scope, announcement *ended,
                                   failure *why) {
    timeline *line = streams_attached(&self->streams, ended->stream);
    TRY(line ? streams_refuse_capture(line, why)
             : streams_identify_outside_capture(&self->streams, scope, ended->stream, &line, why));
    if (ended->graph_pool && !ended->was_matched)
        keep_for_unwatched_graph(ended->graph_pool);
    withdraw_announcement(self, ended);
    return SLUICE_OK;
}

sluice_status end_announced_capture(pool *self, CUstream stream, failure *why) {
    stream = canonical_stream(stream);
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    announcement *ended = find_announcement(self, stream);
    sluice_status status = ended ? end_announced(self, &scope, ended, why) : SLUICE_OK;
    if (status == SLUICE_OK)
        note_capture_ended(self, stream);
    pool_stay_awake(self);
    return pool_leave_and_unlock(self, &scope, status);
}
