/* Turns the queues' events into rows, in order. One thread at a time uses it. */
#ifndef SLUICE_OBSERVE_TRACE_WRITER_H
#define SLUICE_OBSERVE_TRACE_WRITER_H

#include "inspect/ranges.h"
#include "observe/trace_file.h"

typedef struct trace_writer trace_writer;

/* Events from before `started` are left over from another trace. NULL if host memory ran out. */
trace_writer *trace_writer_create(trace_file *file, uint64_t started);
void trace_writer_destroy(trace_writer *self);

/* The header, and the blocks now live. */
sluice_status trace_writer_begin(trace_writer *self, range_lister *list_ranges, failure *why);

/* Puts every event so far into the file. */
sluice_status trace_writer_catch_up(trace_writer *self, failure *why);

#endif
