#include "scope/contract.h"

#include "graphs/kept.h"
#include "pool/caches.h"

bool is_ordinary_call(const pool *self, CUstream stream) {
    if (stream == CU_STREAM_LEGACY) {
        CUcontext current = NULL;
        return CUDA(cuCtxGetCurrent, &current) == CUDA_SUCCESS &&
               (!current || current == self->tier.card.context);
    }
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA(cuStreamIsCapturing, stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

static sluice_status enter_capture(pool *self, const order *wish, CUstream stream, caller *who,
                                   failure *why) {
    TRY(find_graph_pool(self, stream, wish->default_tag, &who->graph_pool, why));
    uint64_t id = who->graph_pool->graph_use->capture_id;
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
        TRY(owned_note_context(&self->streams, named, who->state, why));
    if (who->state == NOT_CAPTURING)
        note_capture_ended(self, stream);
    TRY(contract_timeline(self, stream, wish->contract, &who->line, why));
    return who->state == CAPTURING ? enter_capture(self, wish, stream, who, why) : SLUICE_OK;
}
