#include "scope/capture.h"

#include "pool/live.h"
#include "pool/owner.h"
#include "pool/settle.h"
#include "scope/tags.h"

bool is_lane_of(const owner *graph_pool, stamp point) {
    for (size_t i = 0; i < graph_pool->graphs.lanes.count; i++) {
        if (graph_pool->graphs.lanes.items[i].timeline->number == stamp_timeline(point))
            return true;
    }
    return false;
}

sluice_status refuse_if_announced(const pool *self, const owner *graph_pool, failure *why) {
    for (size_t i = 0; i < self->announcements.count; i++) {
        if (self->announcements.items[i].graph_pool == graph_pool)
            return FAIL(why, SLUICE_INVALID_STATE,
                        "the graph pool is serving the capture on stream %p, which must end first",
                        (void *)self->announcements.items[i].stream);
    }
    return SLUICE_OK;
}

void note_capture_ended(pool *self, CUstream stream) {
    if (!self->has_unannounced_captures || stream == CU_STREAM_LEGACY)
        return;
    self->has_unannounced_captures = false;
    for (owner *each = self->owners; each; each = each->next) {
        graph_use *graphs = &each->graphs;
        for (size_t i = 0; graphs->may_be_capturing && i < graphs->lanes.count; i++) {
            const lane *used = &graphs->lanes.items[i];
            graphs->may_be_capturing =
                used->stream != stream || used->thread != thread_of_stream(stream);
        }
        self->has_unannounced_captures |= graphs->may_be_capturing;
    }
}

/* Runs in the driver, perhaps inside one of Sluice's own calls, so it takes no lock. */
static void on_graph_death(void *graph_pool) {
    owner *home = graph_pool;
    void (*wake)(void) = home->pool->wake; /* the owner may go as soon as it has been told */
    atomic_fetch_add(&home->graphs.deaths, 1);
    wake();
}

void graph_pool_live_with_handle(owner *home) {
    home->graphs.alive += !home->graphs.lives_with_handle;
    home->graphs.lives_with_handle = true;
}

/* Has the driver tell when the graph, its executables and their launches are all done with. */
static sluice_status watch_graph(owner *home, CUstream stream, failure *why) {
    int status = 0;
    CUgraph graph = NULL;
    CUresult result = CUDA(cuStreamGetCaptureInfo_v2, stream, &status, NULL, &graph, NULL, NULL);
    if (result == CUDA_ERROR_NOT_FOUND && home->graphs.handle) {
        graph_pool_live_with_handle(home);
        return SLUICE_OK;
    }
    if (result == CUDA_ERROR_NOT_FOUND)
        return FAIL(why, SLUICE_UNSUPPORTED,
                    "a driver before 11.3 cannot tell when a graph dies: announce the capture with "
                    "sluice_begin_capture and a graph pool, and release the pool after the graph");
    TRY(driver_status(result, "cuStreamGetCaptureInfo_v2", why));

    CUuserObject watcher = NULL;
    TRY(CUDA_STATUS(why, cuUserObjectCreate, &watcher, home, on_graph_death, 1,
                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    home->graphs.alive++;
    sluice_status retained =
        CUDA_STATUS(why, cuGraphRetainUserObject, graph, watcher, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (retained != SLUICE_OK)
        CUDA_CLEAN_UP(cuUserObjectRelease, watcher, 1);
    return retained;
}

static void free_from_lanes(pool *self, owner *home, heap *blocks) {
    for (size_t i = 0; i < home->graphs.lanes.count; i++)
        heap_share(blocks, home->graphs.lanes.items[i].timeline->number, UINT64_MAX);
    for (block_id id = blocks->newest_waiting; id;) {
        block *waiting = block_at(&self->store, id);
        id = waiting->older;
        bool only_lanes = true;
        for (uint32_t i = 0; i < waiting->stamps->count; i++) {
            stamp *point = &waiting->stamps->stamps[i];
            *point = is_lane_of(home, *point) ? 0 : *point;
            only_lanes &= *point == 0;
        }
        if (only_lanes && !waiting->stamps->vacated)
            heap_restamp(blocks, waiting, 0);
    }
}

/* A pool's graphs do not run at the same time, so what an earlier one freed serves any branch of
 * this one. */
static void start_capture(pool *self, owner *home, uint64_t id) {
    graph_use *graphs = &home->graphs;
    if (!graphs->eager_work) {
        free_from_lanes(self, home, &home->small.heap);
        free_from_lanes(self, home, &home->large.heap);
    }
    for (size_t i = 0; i < graphs->lanes.count; i++) {
        lane *each = &graphs->lanes.items[i];
        *each = (lane){.timeline = each->timeline, .is_retired = graphs->eager_work != NULL};
        (void)timeline_end_epoch(each->timeline);
    }
    graphs->capture_id = id;
    graphs->has_captured = true;
}

/* The announcement whose stream is in this capture, or NULL. */
static sluice_status find_announcement(const pool *self, uint64_t id, announcement **found,
                                       failure *why) {
    *found = NULL;
    bool may_be_anothers = false;
    for (size_t i = 0; i < self->announcements.count && !*found; i++) {
        announcement *each = &self->announcements.items[i];
        if (each->thread != thread_of_stream(each->stream)) {
            may_be_anothers |= each->graph_pool && !each->was_matched;
            continue;
        }
        int status = 0;
        uint64_t its_id = 0;
        TRY(CUDA_STATUS(why, cuStreamGetCaptureInfo, each->stream, &status, &its_id));
        if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE && its_id == id)
            *found = each;
    }
    if (*found)
        (*found)->was_matched = true;
    else if (may_be_anothers)
        return FAIL(why, SLUICE_INVALID_STATE,
                    "cannot tell whether this is the capture that another thread announced on its "
                    "per-thread stream: that thread must be the first to allocate in it");
    return SLUICE_OK;
}

static sluice_status make_automatic_pool(pool *self, const char *default_tag, owner **made,
                                         failure *why) {
    account *payer = NULL;
    TRY(tag_thread_account(self, default_tag, &payer, why));
    *made = owner_create(self, payer);
    if (!*made)
        return FAIL_HOST_MEMORY(why);
    (*made)->ended = true;
    pool_stay_awake(self);
    return SLUICE_OK;
}

/* A pool that was made for a notice learns the client's tag only with its first allocation. */
static sluice_status adopt_tag(pool *self, owner *home, const char *default_tag, failure *why) {
    if (!default_tag || !home->ended || home->account->number || owner_next_block(home, NULL))
        return SLUICE_OK;
    account *payer = NULL;
    TRY(tag_thread_account(self, default_tag, &payer, why));
    home->account->owners--;
    home->account = payer;
    payer->owners++;
    return SLUICE_OK;
}

sluice_status find_graph_pool(pool *self, CUstream stream, const char *default_tag, owner **found,
                              failure *why) {
    int status = 0;
    uint64_t id = 0;
    TRY(CUDA_STATUS(why, cuStreamGetCaptureInfo, stream, &status, &id));
    for (*found = self->owners; *found; *found = (*found)->next) {
        if ((*found)->graphs.has_captured && (*found)->graphs.capture_id == id)
            return adopt_tag(self, *found, default_tag, why);
    }
    TRY(settle_pages(self, why));
    announcement *announced = NULL;
    TRY(find_announcement(self, id, &announced, why));
    *found = announced ? announced->graph_pool : NULL;
    if (!*found)
        TRY(make_automatic_pool(self, default_tag, found, why));
    TRY(watch_graph(*found, stream, why));
    start_capture(self, *found, id);
    (*found)->graphs.origin = announced ? announced->timeline : NULL;
    return SLUICE_OK;
}

static sluice_status find_lane(pool *self, graph_use *graphs, CUstream stream, lane **found,
                               failure *why) {
    uint64_t thread = thread_of_stream(stream);
    size_t place = 0;
    for (; place < graphs->lanes.count; place++) {
        const lane *each = &graphs->lanes.items[place];
        if (each->stream ? each->stream == stream && each->thread == thread : !each->is_retired)
            break;
    }
    if (place == graphs->lanes.count) {
        if (!ARRAY_RESERVE(&graphs->lanes, 1))
            return FAIL_HOST_MEMORY(why);
        graphs->lanes.items[place] = (lane){0};
        TRY(streams_add_lane(&self->streams, &graphs->lanes.items[place].timeline, why));
        graphs->lanes.count++;
    }
    graphs->lanes.items[place].stream = stream;
    graphs->lanes.items[place].thread = thread;
    *found = &graphs->lanes.items[place];
    return SLUICE_OK;
}

/* In a capture a stream cannot be asked for its id, and its handle may mean a new branch by now. So
 * it waits for the lane's last free, which on the same branch adds nothing to the graph. */
static sluice_status join_lane(pool *self, CUstream stream, caller *who, failure *why) {
    lane *found = NULL;
    TRY(find_lane(self, &who->graph_pool->graphs, stream, &found, why));
    if (!who->graph_pool->graphs.origin)
        who->graph_pool->graphs.may_be_capturing = self->has_unannounced_captures = true;
    who->line = found->timeline;
    who->branch = who->before_capture->attachments ? NULL : found;
    if (!found->has_event)
        return SLUICE_OK;
    CUevent last_free = NULL;
    TRY(timeline_lane_event(found->timeline, &last_free, why));
    return CUDA_STATUS(why, cuStreamWaitEvent, stream, last_free, 0);
}

static sluice_status identify_attached(const pool *self, caller *who, failure *why) {
    sluice_status status = timeline_capture_state(who->line, &who->state, why);
    bool is_in_capture = who->state == CAPTURING || who->state == CAPTURE_RUINED;
    if (status == SLUICE_OK && is_in_capture && !self->streams.captures_announced)
        return FAIL(
            why, SLUICE_INVALID_STATE,
            "stream %p is attached and capturing a graph, but the capture was not announced: "
            "call sluice_begin_capture first",
            (void *)who->line->stream);
    return status;
}

sluice_status identify_caller(pool *self, const driver_scope *scope, CUstream stream,
                              const char *default_tag, caller *who, failure *why) {
    *who = (caller){.line = streams_attached_in(&self->streams, stream, scope->callers_context)};
    if (who->line)
        TRY(identify_attached(self, who, why));
    else
        TRY(streams_identify(&self->streams, scope, stream, &who->line, &who->state, why));
    if (LIKELY(who->state == NOT_CAPTURING)) {
        who->fences = !who->line->attachments || self->streams.captures_announced;
        note_capture_ended(self, stream);
        return SLUICE_OK;
    }
    if (who->state == CAPTURE_ELSEWHERE)
        return SLUICE_OK; /* the legacy stream never dies, so it can be fenced later */

    if (!who->line)
        TRY(streams_before_capture(&self->streams, stream, &who->line, why));
    who->before_capture = who->line;
    if (who->state == CAPTURE_RUINED)
        return SLUICE_OK;
    TRY(find_graph_pool(self, stream, default_tag, &who->graph_pool, why));
    return join_lane(self, stream, who, why);
}

sluice_status stamp_caller(const caller *who, stamp *queued, failure *why) {
    if (who->fences)
        TRY(timeline_fence(who->line, why));
    *queued = who->fences ? who->line->fenced : timeline_open(who->line);
    if (!who->branch)
        return SLUICE_OK;
    CUevent last_free = NULL;
    TRY(timeline_lane_event(who->line, &last_free, why));
    TRY(CUDA_STATUS(why, cuEventRecord, last_free, who->branch->stream));
    who->branch->has_event = true;
    return SLUICE_OK;
}

static bool cover(const pool *self, owner *graph_pool, timeline *before, block *live) {
    stamp earlier = timeline_open(before);
    timeline_want(before, earlier);
    if (owner_of(region_of(self, live)) != graph_pool)
        return record_work(live, before, earlier);
    /* The pool as a whole waits for that work, so that the block can serve the capture again. */
    return stamp_set_insert(&graph_pool->graphs.eager_work, earlier);
}

bool cover_work_before_capture(const pool *self, const caller *who, block *live) {
    owner *home = who->graph_pool;
    if (!home)
        return true;
    if (label_is_device_wide(live->allocated_on) && owner_of(region_of(self, live)) == home)
        return true; /* it waits for the whole device anyway */
    if (is_lane_of(home, live->stamp) &&
        live->stamp == timeline_open(streams_timeline_of(&self->streams, live->stamp)))
        return true; /* it was allocated in this capture */
    /* A branch also follows the stream on which the capture began. If that was not announced, the
     * one to fear is the block's own. */
    timeline *origin = home->graphs.origin
                           ? home->graphs.origin
                           : streams_timeline_of(&self->streams, live->allocated_on);
    return cover(self, home, who->before_capture, live) &&
           (!origin->stream || origin->foreign_context || cover(self, home, origin, live));
}
