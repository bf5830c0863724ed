/* Segments: physical memory that comes with addresses and never moves. Needs a driver scope. */
#ifndef SLUICE_PAGES_SEGMENT_H
#define SLUICE_PAGES_SEGMENT_H

#include "driver/card.h"

typedef struct segment {
    uint64_t start, size;
    /* Either from cuMemAlloc, or one handle in a reservation of its own. */
    bool has_handle;
    CUmemGenericAllocationHandle handle;
} segment;

sluice_status segment_create(segment *self, const card *gpu, uint64_t size, bool with_handle,
                             failure *why);

/* The host must have seen all work on it finish. cuMemFree waits for the GPU all the same, so no
 * lock may be held. If it fails, the segment is as it was. */
sluice_status segment_destroy(const segment *self, failure *why);

#endif
