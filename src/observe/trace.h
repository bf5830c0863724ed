/* Traces. A call adds an event to its thread's queue, and a thread of the trace's own merges the
 * queues and writes the rows. docs/traces.md has the format. The callers here must hold no lock. */
#ifndef SLUICE_OBSERVE_TRACE_H
#define SLUICE_OBSERVE_TRACE_H

#include "inspect/ranges.h"
#include "scope/calls.h"

#include <stdatomic.h>

extern atomic_bool trace_takes_events;

static inline bool trace_is_on(void) {
    return atomic_load_explicit(&trace_takes_events, memory_order_relaxed);
}

/* include/sluice.h has the contracts of these. */
sluice_status trace_start(const char *pattern, range_lister *list_ranges, failure *why);
sluice_status trace_flush(char *path, size_t capacity, failure *why);
sluice_status trace_stop(failure *why);

/* These make no driver call, and wait for nothing but the file. Log an allocation after it is made,
 * with address 0 if it did not fit, and a free before. */
__attribute__((noinline)) void trace_allocation(uint64_t address, const order *wish, int device);
__attribute__((noinline)) void trace_free(uint64_t address, CUstream stream);
__attribute__((noinline)) void trace_record_stream(uint64_t address, CUstream stream);

/* Logs how a graph pool's live blocks differ from those `before` it was restored. */
void trace_restore(pool *the_pool, sluice_graph_pool graph_pool, const range_list *before,
                   CUstream stream);

#endif
