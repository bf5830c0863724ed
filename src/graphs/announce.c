#include "graphs/announce.h"

#include "graphs/capture.h"
#include "graphs/graph_pool.h"
#include "graphs/kept.h"
#include "pool/caches.h"
#include "pool/context.h"
#include "pool/owner.h"
#include "pool/settle.h"
#include "pool/share.h"
#include "pool/survey.h"

static announcement *find_announcement(const pool *self, CUstream stream) {
    for (size_t i = 0; i < count_announcements(self); i++) {
        announcement *each = &self->captures->announcements.items[i];
        if (each->stream == stream && each->thread == thread_of_stream(stream))
            return each;
    }
    return NULL;
}

/* Under `deterministic` a capture may not ask what has finished, so the pool's frees are waited
 * for. */
static sluice_status finish_eager_frees(pool *self, owner *the_owner, failure *why) {
    stamp_set *work = NULL;
    bool has_memory = stamp_set_reserve(&work, 1);
    for (const block *item = NULL; has_memory && (item = owner_next_block(the_owner, item));)
        has_memory = item->state == BLOCK_TAKEN ||
                     add_work_on(self, item, item->start, block_end(item), &work);
    has_memory = has_memory && stamp_set_insert_all(&work, the_owner->freeze.eager_work);
    the_owner->users++;
    sluice_status status = has_memory ? SLUICE_OK : FAIL_HOST_MEMORY(why);
    if (status == SLUICE_OK)
        status = wait_for_fences(self, work, "announcing a capture", why);
    the_owner->users--;
    stamp_set_release(work);
    for (size_class kind = 0; kind < CLASS_COUNT; kind++)
        share_finished(self, &the_owner->arenas[kind], 0);
    return status;
}

static sluice_status announce(pool *self, const driver_scope *scope, CUstream stream,
                              sluice_graph_pool handle, failure *why) {
    announcement added = {.stream = stream, .thread = thread_of_stream(stream)};
    if (stream == CU_STREAM_LEGACY)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the legacy default stream cannot be captured");
    owner *the_owner = NULL;
    if (handle && self->deterministic) {
        TRY(graph_pool_find(self, handle, &the_owner, why));
        TRY(finish_eager_frees(self, the_owner, why)); /* first, as it lets go of the lock */
    }
    if (find_announcement(self, stream))
        return FAIL(why, SLUICE_INVALID_STATE, "a capture on stream %p is already announced",
                    (void *)stream);
    if (handle) {
        TRY(graph_pool_find(self, handle, &added.graph_pool, why));
        TRY(refuse_if_announced(self, added.graph_pool, why));
    }
    TRY(captures_prepare(self, why));
    if (!ARRAY_RESERVE(&self->captures->announcements, 1))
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
        added.graph_pool->freeze.is_announced = true;
    }
    added.timeline = line;
    line->users++;
    self->captures->announcements.items[self->captures->announcements.count++] = added;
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
static void keep_for_unwatched_graph(owner *the_owner) {
    if (owner_next_region(the_owner, NULL) || the_owner->freeze.keeper)
        graph_pool_live_with_handle(the_owner);
}

static sluice_status end_announced(pool *self, const driver_scope *scope, announcement *ended,
                                   failure *why) {
    timeline *line = streams_attached(&self->streams, ended->stream);
    TRY(line ? streams_refuse_capture(line, why)
             : streams_identify_outside_capture(&self->streams, scope, ended->stream, &line, why));
    if (ended->graph_pool && !ended->was_matched)
        keep_for_unwatched_graph(ended->graph_pool);
    if (ended->graph_pool)
        ended->graph_pool->freeze.is_announced = false;
    ended->timeline->users--;
    self->streams.captures_announced--;
    *ended = self->captures->announcements.items[--self->captures->announcements.count];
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

static bool has_client(const pool *self, CUstream stream) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (timeline_is_owned_by(self->streams.timelines[number], stream))
            return true;
    }
    return false;
}

/* A driver before 11.3 cannot tell when a graph dies, so one pool that never ends stands for all
 * such graphs. What it keeps is still given up before a request would fail. */
static owner *everlasting_pool(pool *self, owner *unused) {
    for (owner *each = self->owners; each; each = each->next) {
        if (each->graph_use && each->graph_use->lives_with_handle && !each->graph_use->handle)
            return each;
    }
    graph_pool_live_with_handle(unused);
    return unused;
}

static sluice_status notice_in_scope(pool *self, CUstream stream, failure *why) {
    capture_state state = NOT_CAPTURING;
    TRY(timeline_capture_state(&(timeline){.stream = stream}, &state, why));
    if (state != CAPTURING)
        return SLUICE_OK;
    owner *graph_pool = NULL;
    sluice_status status = find_graph_pool(self, stream, NULL, &graph_pool, why);
    if (status == SLUICE_UNSUPPORTED && graph_pool)
        graph_pool = everlasting_pool(self, graph_pool);
    else
        TRY(status);
    return keep_older_blocks(self, graph_pool, stream, why);
}

sluice_status notice_capture(pool *self, CUstream stream, failure *why) {
    stream = canonical_stream(stream);
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    bool may_keep = has_client(self, stream) || has_outputs_of_unnamed_pools(self);
    return pool_leave_and_unlock(self, &scope,
                                 may_keep ? notice_in_scope(self, stream, why) : SLUICE_OK);
}
