/* Which timeline a call means, also under a contract that is stronger than stream order. */
#ifndef SLUICE_SCOPE_CONTRACT_H
#define SLUICE_SCOPE_CONTRACT_H

#include "graphs/capture.h"
#include "scope/calls.h"

/* The stream's timeline, if a call on it can do without a driver scope; else NULL. */
static inline timeline *known_timeline(pool *self, CUstream stream) {
    if (self->streams.captures_announced)
        return NULL;
    timeline *line = streams_attached(&self->streams, stream);
    return line || self->streams.has_unannounced_captures
               ? line
               : streams_recognise(&self->streams, stream);
}

/* These programs never promised to announce their captures or to stay in one context, so a request
 * asks the driver one question even of an attached stream. True if there is nothing to note. It
 * needs neither the lock nor a driver scope. */
bool is_ordinary_call(const pool *self, CUstream stream);

/* As identify_caller, for a request. Its `line` is device-wide, also in a capture. */
sluice_status identify_client(pool *self, const driver_scope *scope, const order *wish, caller *who,
                              failure *why);

#endif
