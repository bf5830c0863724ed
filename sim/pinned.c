#include "pinned.h"

#include "capture.h"
#include "device.h"
#include "entry.h"
#include "spans.h"

#include <stdlib.h>

enum { HOST_PAGE = 4096, HOST_ALLOC_FLAGS = 7 }; /* Portable, mapped, write-combined. */

static Spans buffers;

bool is_pinned(const void *host) {
    return spans_at(&buffers, (uintptr_t)host) != NULL;
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned flags) {
    ENTER(cuMemHostAlloc);
    int device = 0;
    TRY(device_current(&device));
    REQUIRE(host && flags <= HOST_ALLOC_FLAGS, CUDA_ERROR_INVALID_VALUE);
    TRY(capture_forbid_unsafe_call());
    *host = NULL;
    if (size == 0)
        return CUDA_SUCCESS;
    REQUIRE(posix_memalign(host, HOST_PAGE, size) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    Span *buffer = allocate(sizeof *buffer);
    *buffer = (Span){.start = (uintptr_t)*host, .end = (uintptr_t)*host + size};
    spans_insert(&buffers, buffer);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *host) {
    ENTER(cuMemFreeHost);
    if (!host)
        return CUDA_SUCCESS;
    Span *buffer = spans_at(&buffers, (uintptr_t)host);
    REQUIRE(buffer && buffer->start == (uintptr_t)host, CUDA_ERROR_INVALID_VALUE);
    TRY(capture_forbid_unsafe_call());
    spans_remove(&buffers, buffer);
    free(buffer);
    for (int device = 0; device_exists(device); device++)
        stream_wait_for_device(device);
    free(host);
    return CUDA_SUCCESS;
}
