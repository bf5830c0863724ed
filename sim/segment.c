/* cuMemAlloc and cuMemFree. A segment lies in an extent of whole pages; small ones share a page. */
#include "addresses.h"
#include "capture.h"
#include "context.h"
#include "device.h"
#include "entry.h"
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

static Addresses extents = {.start = SEGMENTS_START, .end = OPENED_START};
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

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER(cuMemAlloc_v2);
    int device = 0;
    TRY(context_current(&device));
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
    mapping->accessible = 1U << device;
    *address = segment->span.start;
    return CUDA_SUCCESS;
}

static CUresult find(CUdeviceptr address, Mapping **mapping) {
    *mapping = mapping_at(address);
    if (*mapping && (*mapping)->segment && (*mapping)->span.start == address)
        return CUDA_SUCCESS;
    if (!*mapping && address >= extents.start && address < extents.end)
        violation("cuMemFree_v2 was given %#llx, which was freed or never allocated", address);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER(cuMemFree_v2);
    int device = 0;
    TRY(context_current(&device));
    if (!address)
        return CUDA_SUCCESS;
    Mapping *mapping = NULL;
    TRY(find(address, &mapping));
    TRY(capture_forbid_unsafe_call());
    stream_wait_for_device(mapping->physical->device);
    TRY(find(address, &mapping)); /* Another thread may have freed it during the wait. */
    TRY(context_check(mapping->physical->device));
    segment_drop(mapping);
    return CUDA_SUCCESS;
}
