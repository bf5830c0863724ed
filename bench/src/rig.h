/* What the measurements of one process share. */
#ifndef SLUICE_BENCH_RIG_H
#define SLUICE_BENCH_RIG_H

#include "allocator.h"
#include "ballast.h"

typedef struct rig {
    gpu card;
    allocator subject;
    ballast load;
    /* Never destroyed: PyTorch goes on using a stream for as long as it caches memory for it. */
    CUstream streams[TRACE_MAX_STREAMS];
    size_t stream_count;
    size_t prepared_count;
    trace recorded; /* the last one loaded */
    char *recorded_path;
} rig;

/* Makes sure that `count` streams exist. The allocator is not told. */
sluice_status rig_make_streams(rig *bench, size_t count, failure *why);

/* Lets the allocator set up for the streams made so far. This is Sluice's first use of the card. */
sluice_status rig_prepare(rig *bench, failure *why);

/* Calls the allocator's `start`, if it has one. */
sluice_status rig_start(rig *bench, uint64_t room, failure *why);

/* Reads a trace into `recorded`, unless it is there already, and makes its streams. */
sluice_status rig_load_trace(rig *bench, const char *path, failure *why);

/* Empties the allocator, and says whether this process may take another measurement. If not,
 * the ballast goes too, so that the process holds nothing while it waits to be ended. */
sluice_status rig_reset(rig *bench, bool *reusable, failure *why);

void rig_destroy(rig *bench);

#endif
