/* The blocks that are live in a trace, by address. A free names only its pointer, and the writer
 * looks up the rest here, so that the caller need not. */
#ifndef SLUICE_OBSERVE_TRACE_BLOCKS_H
#define SLUICE_OBSERVE_TRACE_BLOCKS_H

#include "observe/trace_row.h"

typedef struct traced_block {
    uint64_t address; /* 0 in an empty place */
    uint64_t size, stream;
    tag_cell *tag;
    recorded_streams *recorded;
    unsigned device;
} traced_block;

/* All zero at first. */
typedef struct traced_blocks {
    traced_block *places;
    unsigned bits;
    size_t count;
} traced_blocks;

/* Makes sure that one more fits. Call it before the first look-up too. */
bool traced_blocks_reserve(traced_blocks *self);

/* The block's place, or else the empty one where it belongs. */
traced_block *traced_blocks_find(const traced_blocks *self, uint64_t address);

/* The block's reference to its tag passes to the table. */
void traced_blocks_add(traced_blocks *self, traced_block *empty_place, traced_block added);
void traced_blocks_remove(traced_blocks *self, traced_block *place);
void traced_blocks_destroy(traced_blocks *self);

/* False if host memory ran out. Streams beyond MAX_RECORDED_STREAMS are left out. */
bool traced_block_record(traced_block *self, uint64_t stream);

#endif
