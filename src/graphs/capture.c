#include "graphs/capture.h"

#include "pool/live.h"
#include "pool/owner.h"
#include "pool/settle.h"
#include "pool/tags.h"

static branch *branch_of(const pool *self, const timeline *lane) {
    return &self->captures->branches[lane->number];
}

bool is_lane_of(const owner *graph_pool, stamp point) {
    for (size_t i = 0; i < graph_pool->freeze.lanes.count; i++) {
        if (graph_pool->freeze.lanes.items[i]->number == stamp_timeline(point))
            return true;
    }
    return false;
}

sluice_status refuse_if_announced(const pool *self, const owner *graph_pool, failure *why) {
    for (size_t i = 0; i < count_announcements(self); i++) {
        if (self->captures->announcements.items[i].graph_pool == graph_pool)
            return FAIL(why, SLUICE_INVALID_STATE,
                        "the graph pool is serving the capture on stream %p, which must end first",
                        (void *)self->captures->announcements.items[i].stream);
    }
    return SLUICE_OK;
}

void note_capture_ended(pool *self, CUstream stream) {
    if (!self->streams.has_unannounced_captures || stream == CU_STREAM_LEGACY)
        return;
    self->streams.has_unannounced_captures = false;
    for (owner *each = self->owners; each; each = each->next) {
        graph_use *graphs = live_graphs_of(each);
        for (size_t i = 0; graphs && graphs->may_be_capturing && i < each->freeze.lanes.count;
             i++) {
            const branch *used = branch_of(self, each->freeze.lanes.items[i]);
            graphs->may_be_capturing =
                used->stream != stream || used->thread != thread_of_stream(stream);
        }
        self->streams.has_unannounced_captures |= graphs && graphs->may_be_capturing;
    }
}

/* Runs in the driver, perhaps inside one of Sluice's own calls, so it takes no lock. */
static void on_graph_death(void *graph_pool) {
    owner *the_owner = graph_pool;
    void (*wake)(void) = the_owner->pool->wake; /* the owner may go as soon as it has been told */
    atomic_fetch_add(&the_owner->freeze.deaths, 1);
    wake();
}

/* Has the driver tell when the graph, its executables and their launches are all done with. */
static sluice_status watch_graph(owner *the_owner, CUstream stream, failure *why) {
    int status = 0;
    CUgraph graph = NULL;
    CUresult result = CUDA(cuStreamGetCaptureInfo_v2, stream, &status, NULL, &graph, NULL, NULL);
    if (result == CUDA_ERROR_NOT_FOUND && the_owner->graph_use->handle) {
        graph_pool_live_with_handle(the_owner);
        return SLUICE_OK;
    }
    if (result == CUDA_ERROR_NOT_FOUND)
        return FAIL(why, SLUICE_UNSUPPORTED,
                    "a driver before 11.3 cannot tell when a graph dies: announce the capture with "
                    "sluice_begin_capture and a graph pool, and release the pool after the graph");
    TRY(driver_status(result, "cuStreamGetCaptureInfo_v2", why));

    CUuserObject watcher = NULL;
    TRY(CUDA_STATUS(why, cuUserObjectCreate, &watcher, the_owner, on_graph_death, 1,
                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    add_graph(the_owner);
    sluice_status retained =
        CUDA_STATUS(why, cuGraphRetainUserObject, graph, watcher, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (retained != SLUICE_OK)
        CUDA_CLEAN_UP(cuUserObjectRelease, watcher, 1);
    return retained;
}

static void free_from_lanes(pool *self, owner *the_owner, heap *blocks) {
    for (size_t i = 0; i < the_owner->freeze.lanes.count; i++)
        heap_share(blocks, the_owner->freeze.lanes.items[i]->number, UINT64_MAX);
    for (block_id id = blocks->newest_waiting; id;) {
        block *waiting = block_at(&self->store, id);
        id = waiting->older;
        bool only_lanes = true;
        for (uint32_t i = 0; i < waiting->stamps->count; i++) {
            stamp *point = &waiting->stamps->stamps[i];
            *point = is_lane_of(the_owner, *point) ? 0 : *point;
            only_lanes &= *point == 0;
        }
        if (only_lanes && !waiting->stamps->vacated)
            heap_restamp(blocks, waiting, 0);
    }
}

/* A pool's graphs do not run at the same time, so what an earlier one freed serves any branch of
 * this one. */
static void start_capture(pool *self, owner *the_owner, uint64_t id) {
    const freeze *frozen = &the_owner->freeze;
    for (size_class kind = 0; !frozen->eager_work && kind < CLASS_COUNT; kind++)
        free_from_lanes(self, the_owner, &the_owner->arenas[kind].heap);
    for (size_t i = 0; i < frozen->lanes.count; i++) {
        timeline *lane = frozen->lanes.items[i];
        *branch_of(self, lane) = (branch){.is_retired = frozen->eager_work != NULL};
        (void)timeline_end_epoch(lane);
    }
    the_owner->graph_use->capture_id = id;
    the_owner->graph_use->has_captured = true;
}

/* The announcement whose stream is in this capture, or NULL. */
static sluice_status find_announcement(const pool *self, uint64_t id, announcement **found,
                                       failure *why) {
    *found = NULL;
    bool may_be_anothers = false;
    for (size_t i = 0; i < count_announcements(self) && !*found; i++) {
        announcement *each = &self->captures->announcements.items[i];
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
    TRY(graph_use_create(self, default_tag, made, why));
    (*made)->ended = true;
    pool_stay_awake(self);
    return SLUICE_OK;
}

/* A pool that was made for a notice learns the client's tag only with its first allocation. */
static sluice_status adopt_tag(pool *self, owner *the_owner, const char *default_tag,
                               failure *why) {
    if (!default_tag || !the_owner->ended || the_owner->account->number ||
        owner_next_block(the_owner, NULL))
        return SLUICE_OK;
    account *payer = NULL;
    TRY(tag_thread_account(self, default_tag, &payer, why));
    the_owner->account->owners--;
    the_owner->account = payer;
    payer->owners++;
    return SLUICE_OK;
}

sluice_status find_graph_pool(pool *self, CUstream stream, const char *default_tag, owner **found,
                              failure *why) {
    int status = 0;
    uint64_t id = 0;
    TRY(CUDA_STATUS(why, cuStreamGetCaptureInfo, stream, &status, &id));
    for (*found = self->owners; *found; *found = (*found)->next) {
        const graph_use *graphs = live_graphs_of(*found);
        if (graphs && graphs->has_captured && graphs->capture_id == id)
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
    (*found)->graph_use->origin = announced ? announced->timeline : NULL;
    return SLUICE_OK;
}

static sluice_status find_lane(pool *self, freeze *frozen, CUstream stream, timeline **lane,
                               failure *why) {
    uint64_t thread = thread_of_stream(stream);
    size_t place = 0;
    for (; place < frozen->lanes.count; place++) {
        const branch *each = branch_of(self, frozen->lanes.items[place]);
        if (each->stream ? each->stream == stream && each->thread == thread : !each->is_retired)
            break;
    }
    if (place == frozen->lanes.count) {
        if (!ARRAY_RESERVE(&frozen->lanes, 1))
            return FAIL_HOST_MEMORY(why);
        TRY(streams_add_lane(&self->streams, &frozen->lanes.items[place], why));
        *branch_of(self, frozen->lanes.items[frozen->lanes.count++]) = (branch){0};
    }
    *lane = frozen->lanes.items[place];
    branch_of(self, *lane)->stream = stream;
    branch_of(self, *lane)->thread = thread;
    return SLUICE_OK;
}

/* In a capture a stream cannot be asked for its id, and its handle may mean a new branch by now. So
 * it waits for the lane's last free, which on the same branch adds nothing to the graph. */
static sluice_status join_lane(pool *self, CUstream stream, caller *who, failure *why) {
    TRY(find_lane(self, &who->graph_pool->freeze, stream, &who->line, why));
    branch *found = branch_of(self, who->line);
    if (!who->graph_pool->graph_use->origin)
        who->graph_pool->graph_use->may_be_capturing = self->streams.has_unannounced_captures =
            true;
    who->branch = who->before_capture->attachments ? NULL : found;
    if (!found->has_event)
        return SLUICE_OK;
    CUevent last_free = NULL;
    TRY(timeline_lane_event(who->line, &last_free, why));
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
    return stamp_set_insert(&graph_pool->freeze.eager_work, earlier);
}

bool cover_work_before_capture(const pool *self, const caller *who, block *live) {
    owner *the_owner = who->graph_pool;
    if (!the_owner)
        return true;
    if (label_is_device_wide(live->allocated_on) && owner_of(region_of(self, live)) == the_owner)
        return true; /* it waits for the whole device anyway */
    if (is_lane_of(the_owner, live->stamp) &&
        live->stamp == timeline_open(streams_timeline_of(&self->streams, live->stamp)))
        return true; /* it was allocated in this capture */
    /* A branch also follows the stream on which the capture began. If that was not announced, the
     * one to fear is the block's own. */
    timeline *origin = the_owner->graph_use->origin
                           ? the_owner->graph_use->origin
                           : streams_timeline_of(&self->streams, live->allocated_on);
    return cover(self, the_owner, who->before_capture, live) &&
           (!origin->stream || origin->foreign_context || cover(self, the_owner, origin, live));
}

sluice_status may_be_capturing(const pool *self, bool *maybe, failure *why) {
    *maybe = self->streams.captures_announced > 0;
    for (const owner *each = self->owners; each; each = each->next)
        *maybe |= live_graphs_of(each) && each->graph_use->may_be_capturing;
    if (*maybe)
        return SLUICE_OK;
    /* The legacy stream knows of every capture on a blocking stream. */
    timeline legacy = {.stream = CU_STREAM_LEGACY};
    capture_state state = NOT_CAPTURING;
    TRY(timeline_capture_state(&legacy, &state, why));
    *maybe = state != NOT_CAPTURING;
    return SLUICE_OK;
}
