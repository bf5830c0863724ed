#include "observe/trace_blocks.h"

#include <stdlib.h>

static void release(const traced_block *gone) {
    tag_cell_release(gone->tag);
    if (gone->recorded)
        free(gone->recorded);
}

void traced_blocks_remove(map *blocks, traced_block *gone) {
    release(gone);
    map_remove(blocks, gone);
}

void traced_blocks_destroy(map *blocks) {
    const traced_block *each = NULL;
    for (size_t place = 0; (each = map_next(blocks, &place)); place++)
        release(each);
    map_destroy(blocks);
}

bool traced_block_record(traced_block *self, uint64_t stream) {
    size_t count = self->recorded ? self->recorded->count : 0;
    for (size_t i = 0; i < count; i++) {
        if (self->recorded->streams[i] == stream)
            return true;
    }
    if (count == MAX_RECORDED_STREAMS)
        return true;
    recorded_streams *longer =
        realloc(self->recorded, sizeof *longer + (count + 1) * sizeof stream);
    if (!longer)
        return false;
    longer->streams[count] = stream;
    longer->count = count + 1;
    self->recorded = longer;
    return true;
}
