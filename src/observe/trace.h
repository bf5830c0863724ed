/* Traces. A call adds an event to its thread's queue, and a thread of the trace's own merges the
 * queues and writes the rows. docs/traces.md has the format. The callers here must hold no lock. */
#ifndef SLUICE_OBSERVE_TRACE_H
#define SLUICE_OBSERVE_TRACE_H

#include "observe/trace_queue.h"

/* include/sluice.h has the contracts of these. */
sluice_status trace_start(const char *pattern, range_lister *list_ranges, failure *why);
sluice_status trace_flush(char *path, size_t capacity, failure *why);
sluice_status trace_stop(failure *why);

#endif
