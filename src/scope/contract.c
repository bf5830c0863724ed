#include "scope/contract.h"

#include "pool/attach.h"
#include "pool/context.h"
#include "pool/kept.h"

bool is_ordinary_call(const pool *self, CUstream stream) {
    if (stream == CU_STREAM_LEGACY) {
        CUcontext current = NULL;
        return CUDA(cuCtxGetCurrent, &current) == CUDA_SUCCESS &&
               (!current || current == self->pages.card.context);
    }
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA(cuStreamIsCapturing, stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

static sluice_status enter_capture(pool *self, const order *wish, CUstream stream, caller *who,
                                   failure *why) {
    TRY(find_graph_pool(self, stream, wish->default_tag, &who->graph_pool, why));
    uint64_t id = who->graph_pool->graphs.capture_id;
    if (who->line->tenant.stream && who->line->capture_id != id)
        TRY(keep_older_blocks(self, who->graph_pool, stream, why));
    who->line->capture_id = id;
    return SLUICE_OK;
}

sluice_status identify_client(pool *self, const driver_scope *scope, const order *wish, caller *who,
                              failure *why) {
    CUstream stream = canonical_stream(wish->stream);
    *who = (caller){0};
    timeline *named = streams_attached_in(&self->streams, stream, scope->callers_context);
    TRY(named ? timeline_capture_state(named, &who->state, why)
              : streams_identify(&self->streams, scope, stream, &named, &who->state, why));
    if (who->state == NOT_CAPTURING || who->state == CAPTURE_ELSEWHERE)
        TRY(owned_note_context(&self->streams, named, why));
    if (who->state == NOT_CAPTURING)
        note_capture_ended(self, stream);
    TRY(contract_timeline(self, stream, wish->contract, &who->line, why));
    return who->state == CAPTURING ? enter_capture(self, wish, stream, who, why) : SLUICE_OK;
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
        if (each->graphs.lives_with_handle && !each->graphs.handle)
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
    return pool_leave_and_unlock(
        self, &scope, has_client(self, stream) ? notice_in_scope(self, stream, why) : SLUICE_OK);
}
