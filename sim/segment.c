/* cuMemAlloc and cuMemFree. A segment lies in an extent of whole pages; small ones share a page. */
#include "addresses.h"
#include "capture.h"
#include "context.h"
#include "device.h"
#include "entry.h"
#include "pool_block.h"
#include "reset.h"

#include <stdlib.h>

enum { SEGMENT_ALIGNMENT = 512 };
#define LARGEST_SHARING MIB

typedef struct Extent {
    Span span;
    Addresses inside;
    int device;
} Extent;

typedef struct Segment {
    Span span;
    Extent *extent;
} Segment;

static Addresses extents = {.start = SEGMENTS_START, .end = POOLS_START};
/* The shared page that was last made or freed from. */
static Extent *open_page[MOST_DEVICES];

static CUresult extent_create(int device, uint64_t size, Extent **result) {
    TRY(device_charge(device, size));
    Extent *extent = allocate(sizeof *extent);
    if (!addresses_take(&extents, &extent->span, size, GRANULARITY, 0)) {
        device_refund(device, size);
        free(extent);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    extent->inside = (Addresses){.start = extent->span.start, .end = extent->span.end};
    extent->device = device;
    *result = extent;
    return CUDA_SUCCESS;
}

static bool place_in(Extent *extent, Segment *segment, uint64_t size) {
    segment->extent = extent;
    return extent && addresses_take(&extent->inside, &segment->span, size, SEGMENT_ALIGNMENT, 0);
}

static CUresult place(Segment *segment, int device, uint64_t size) {
    bool shares = size <= LARGEST_SHARING;
    if (shares && place_in(open_page[device], segment, size))
        return CUDA_SUCCESS;
    Extent *extent = NULL;
    TRY(extent_create(device, round_up(size, GRANULARITY), &extent));
    if (shares)
        open_page[device] = extent;
    place_in(extent, segment, size);
    return CUDA_SUCCESS;
}

static void segment_destroy(Segment *segment) {
    Extent *extent = segment->extent;
    addresses_return(&extent->inside, &segment->span);
    free(segment);
    if (extent->inside.taken.root) {
        open_page[extent->device] = extent;
        return;
    }
    if (open_page[extent->device] == extent)
        open_page[extent->device] = NULL;
    device_refund(extent->device, extent->span.end - extent->span.start);
    addresses_return(&extents, &extent->span);
    free(extent);
}

void segment_drop(Mapping *mapping) {
    segment_destroy(mapping->segment);
    mapping_destroy(mapping);
}

static CUresult create(CUdeviceptr *address, size_t size) {
    Context *context = NULL;
    TRY(context_current(&context));
    int device = context->device;
    REQUIRE(address && size > 0, CUDA_ERROR_INVALID_VALUE);
    TRY(capture_forbid_unsafe_call());
    REQUIRE(size <= machine()->memory, CUDA_ERROR_OUT_OF_MEMORY);
    Segment *segment = allocate(sizeof *segment);
    CUresult result = place(segment, device, size);
    if (result != CUDA_SUCCESS) {
        free(segment);
        return result;
    }
    Physical *physical = physical_create(device, size, 0); /* The extent bears the charge. */
    Mapping *mapping = mapping_create(MAPPING_SEGMENT, segment->span.start, physical);
    physical_release(physical);
    mapping->segment = segment;
    mapping->context = context;
    mapping->accessible = 1U << device;
    *address = segment->span.start;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER(cuMemAlloc_v2);
    return create(address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    ENTER(cuMemAllocManaged);
    REQUIRE(flags == 1 || flags == 2, CUDA_ERROR_INVALID_VALUE); /* Global, or host. */
    return create(address, size);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size) {
    ENTER(cuMemAllocPitch_v2);
    REQUIRE(pitch && (element_size == 4 || element_size == 8 || element_size == 16),
            CUDA_ERROR_INVALID_VALUE);
    size_t size = 0;
    *pitch = round_up(width, SEGMENT_ALIGNMENT);
    REQUIRE(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &size),
            CUDA_ERROR_OUT_OF_MEMORY);
    return create(address, size);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER(cuMemFree_v2);
    Context *context = NULL;
    TRY(context_current(&context));
    if (!address)
        return CUDA_SUCCESS;
    Mapping *mapping = NULL;
    TRY(mapping_find_to_free(address, &mapping));
    TRY(capture_forbid_unsafe_call());
    if (mapping->kind == MAPPING_POOL) {
        pool_block_free_now(mapping);
        return CUDA_SUCCESS;
    }
    stream_wait_for_context(mapping->context);
    /* Another thread may have freed it during the wait. */
    TRY(mapping_find_to_free(address, &mapping));
    TRY(context_check(mapping->context));
    segment_drop(mapping);
    return CUDA_SUCCESS;
}
