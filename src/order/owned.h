/* The timelines of the contracts that are stronger than stream order: one for each client on each
 * stream, and those of device-ordered blocks. The pool's lock guards all of it. */
#ifndef SLUICE_ORDER_OWNED_H
#define SLUICE_ORDER_OWNED_H

#include "order/streams.h"

enum { OWNING_CLIENTS = 4 };

static inline bool contract_is_owned(sluice_contract contract) {
    return contract >= SLUICE_STREAM_OWNED(0);
}

static inline unsigned contract_client(sluice_contract contract) {
    return contract - SLUICE_STREAM_OWNED(0);
}

/* Whether a block with this label was allocated under such a contract. */
static inline bool label_is_device_wide(uint32_t label) {
    return label >= MAX_TIMELINES;
}

/* Whether the timeline serves some client on this stream, as the calling thread means it. */
static inline bool timeline_is_owned_by(const timeline *line, CUstream stream) {
    return line->tenant.stream == stream && line->tenant.thread == thread_of_stream(stream);
}

/* The timeline on which a request under such a contract is made. No driver call. */
sluice_status owned_timeline(streams *self, CUstream stream, sluice_contract contract,
                             timeline **found, failure *why);

/* The timeline on which a block with such a label is freed. If the one that it was allocated on has
 * no tenant, or another by now, no stream may have it back before the device is done with it. */
static inline timeline *owned_heir(const streams *self, uint32_t label) {
    timeline *line = streams_timeline_of(self, label);
    return line->label == label && line->tenant.stream ? line : self->unknown;
}

/* The stream that owns a block with this label, or NULL. It may be gone. */
static inline CUstream owning_stream(const streams *self, uint32_t label) {
    return label_is_device_wide(label) ? owned_heir(self, label)->tenant.stream : NULL;
}

/* Sees to it that waits for the device cover the context of this stream, which is not capturing.
 * It needs a driver scope. */
sluice_status owned_note_context(const streams *self, const timeline *line, capture_state state,
                                 failure *why);

#endif
