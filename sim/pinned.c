#include "pinned.h"

#include "capture.h"
#include "context.h"
#include "entry.h"
#include "reset.h"

#include <sys/mman.h>

enum { HOST_ALLOC_FLAGS = 7 }; /* Portable, mapped, write-combined. */
enum { UNTOUCHED_IS_FREE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

/* What resets destroyed. Its addresses stay taken, so that any use of them is caught. */
static Spans dropped;

static Mapping *buffer_at(const void *host) {
    Mapping *mapping = mapping_at((uintptr_t)host);
    return mapping && mapping->kind == MAPPING_PINNED ? mapping : NULL;
}

static CUresult check_not_dropped(const void *host) {
    if (!spans_at(&dropped, (uintptr_t)host))
        return CUDA_SUCCESS;
    violation("%s was given %p, pinned memory that a reset destroyed", call_name(), host);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult pinned_or_pageable(const void *host, bool *pageable) {
    *pageable = !buffer_at(host);
    return check_not_dropped(host);
}

void pinned_drop(Mapping *mapping) {
    if (mmap(mapping->physical->contents.flat, mapping->physical->size, PROT_NONE,
             UNTOUCHED_IS_FREE | MAP_FIXED, -1, 0) == MAP_FAILED)
        die("cannot drop pinned memory");
    Span *span = allocate(sizeof *span);
    *span = (Span){.start = mapping->span.start, .end = mapping->span.end};
    spans_insert(&dropped, span);
    mapping_destroy(mapping);
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned flags) {
    ENTER(cuMemHostAlloc);
    Context *context = NULL;
    TRY(context_current(&context));
    REQUIRE(host && flags <= HOST_ALLOC_FLAGS, CUDA_ERROR_INVALID_VALUE);
    TRY(capture_forbid_unsafe_call());
    *host = NULL;
    if (size == 0)
        return CUDA_SUCCESS;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, UNTOUCHED_IS_FREE, -1, 0);
    REQUIRE(bytes != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    Physical *physical = physical_create(context->device, size, 0);
    physical->contents.flat = bytes;
    Mapping *mapping = mapping_create(MAPPING_PINNED, (uintptr_t)bytes, physical);
    physical_release(physical);
    mapping->accessible = UINT32_MAX;
    mapping->context = context;
    mapping->flags = flags;
    *host = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *flags, void *host) {
    ENTER(cuMemHostGetFlags);
    Context *context = NULL;
    TRY(context_current(&context));
    const Mapping *buffer = buffer_at(host);
    REQUIRE(flags && buffer, CUDA_ERROR_INVALID_VALUE);
    *flags = buffer->flags;
    return CUDA_SUCCESS;
}

static CUresult find(const void *host, Mapping **buffer) {
    TRY(check_not_dropped(host));
    *buffer = buffer_at(host);
    REQUIRE(*buffer && (*buffer)->span.start == (uintptr_t)host, CUDA_ERROR_INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *host) {
    ENTER(cuMemFreeHost);
    if (!host)
        return CUDA_SUCCESS;
    Mapping *buffer = NULL;
    TRY(find(host, &buffer));
    TRY(capture_forbid_unsafe_call());
    stream_wait_and_block_launches(buffer->context);
    TRY(find(host, &buffer)); /* Another thread may have freed it during the wait. */
    TRY(context_check(buffer->context));
    munmap(host, buffer->physical->size);
    mapping_destroy(buffer);
    return CUDA_SUCCESS;
}
