/* A trace, read from RMM's allocation log into a form that replays with no look-ups. */
#ifndef SLUICE_REPLAY_TRACE_H
#define SLUICE_REPLAY_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "base/failure.h"

enum { TRACE_MAX_STREAMS = 4096 };

typedef struct trace_event {
    uint64_t size;   /* of the block, for a free too; may be 0 */
    uint32_t slot;   /* names the block until its free; below slot_count */
    uint16_t stream; /* below stream_count, in order of first use */
    bool is_free;
} trace_event;

typedef struct trace {
    trace_event *events;
    uint32_t *lines; /* each event's line in the file */
    size_t event_count;
    size_t slot_count;
    size_t stream_count;
    uint64_t peak_in_use;
    uint64_t live_at_end; /* blocks that the trace never frees */
    /* Rows that are not events. */
    uint64_t unknown_frees;
    uint64_t failed_allocations;
} trace;

/* Reads a plain or gzipped log; "-" is standard input. The message does not repeat the path. On
 * failure there is nothing to destroy. */
sluice_status trace_read(trace *result, const char *path, failure *why);

void trace_destroy(trace *result);

#ifdef __cplusplus
}
#endif

#endif
