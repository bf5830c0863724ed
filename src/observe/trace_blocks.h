/* The blocks that are live in a trace, by address. A free names only its pointer, and the writer
 * looks up the rest here, so that the caller need not. */
#ifndef SLUICE_OBSERVE_TRACE_BLOCKS_H
#define SLUICE_OBSERVE_TRACE_BLOCKS_H

#include "base/map.h"
#include "observe/trace_row.h"

typedef struct traced_block {
    uint64_t address; /* its key in a map */
    uint64_t size, stream;
    tag_cell *tag;
    recorded_streams *recorded;
    unsigned device;
} traced_block;

/* A block in the map has a reference to its tag, which these give up. */
void traced_blocks_remove(map *blocks, traced_block *gone);
void traced_blocks_destroy(map *blocks);

/* False if host memory ran out. Streams beyond MAX_RECORDED_STREAMS are left out. */
bool traced_block_record(traced_block *self, uint64_t stream);

#endif
