/* The public calls on blocks. */
#include "api/report.h"
#include "heap/block.h"
#include "process/process.h"

#include <inttypes.h>

#define LARGEST_ALIGNMENT GIB

static inline sluice_status allocate(void **ptr, size_t size, size_t alignment, int device,
                                     sluice_stream stream, failure *why) {
    if (UNLIKELY(!ptr))
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the pointer for the result is NULL");
    *ptr = NULL;
    if (UNLIKELY(!alignment || (alignment & (alignment - 1)) || alignment > LARGEST_ALIGNMENT))
        return FAIL(why, SLUICE_INVALID_ARGUMENT,
                    "the alignment must be a power of two of up to 1 GiB, not %zu", alignment);
    pool *home = process_known_pool(device);
    if (UNLIKELY(size == 0))
        return process_find_pool(device, &home, why);
    if (UNLIKELY(!home))
        TRY(process_start_pool(device, &home, why));
    uint64_t address = 0;
    TRY(pool_alloc(home, size, max_u64(alignment, BLOCK_ALIGNMENT), stream, &address, why));
    *ptr = (void *)(uintptr_t)address;
    return SLUICE_OK;
}

/* The hit is a dozen small functions in several files; `flatten` makes it one. */
__attribute__((flatten)) sluice_status sluice_alloc(void **ptr, size_t size, int device,
                                                    sluice_stream stream) {
    failure why;
    return report(allocate(ptr, size, BLOCK_ALIGNMENT, device, stream, &why), &why);
}

sluice_status sluice_alloc_aligned(void **ptr, size_t size, size_t alignment, int device,
                                   sluice_stream stream) {
    failure why;
    return report(allocate(ptr, size, alignment, device, stream, &why), &why);
}

__attribute__((cold, noinline)) static void explain_pointer(uint64_t address, failure *why) {
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++) {
        if (pool_explain_address(each, address, why))
            return;
    }
    failure_set(why, SLUICE_INVALID_POINTER,
                "0x%" PRIx64 " is not a live block: it lies outside Sluice's memory", address);
}

/* Ends a call that has asked each pool in turn, until one knew the block. */
static inline sluice_status report_on_block(sluice_status status, const void *ptr, failure *why) {
    if (UNLIKELY(status == SLUICE_INVALID_POINTER))
        explain_pointer((uintptr_t)ptr, why);
    return report(status, why);
}

__attribute__((flatten)) sluice_status sluice_free(void *ptr, sluice_stream stream) {
    if (UNLIKELY(!ptr))
        return SLUICE_OK;
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++) {
        if (pool_free_to_cache(each, (uintptr_t)ptr, stream))
            return SLUICE_OK;
    }
    failure why;
    sluice_status status = SLUICE_INVALID_POINTER;
    for (size_t i = 0; status == SLUICE_INVALID_POINTER && (each = process_pool_in_use(i)); i++)
        status = pool_free(each, (uintptr_t)ptr, stream, &why);
    return report_on_block(status, ptr, &why);
}

sluice_status sluice_record_stream(void *ptr, sluice_stream stream) {
    if (!ptr)
        return SLUICE_OK;
    failure why;
    sluice_status status = SLUICE_INVALID_POINTER;
    pool *each = NULL;
    for (size_t i = 0; status == SLUICE_INVALID_POINTER && (each = process_pool_in_use(i)); i++)
        status = pool_record_stream(each, (uintptr_t)ptr, stream, &why);
    return report_on_block(status, ptr, &why);
}

sluice_status sluice_get_block_info(const void *ptr, sluice_block_info *info) {
    failure why;
    sluice_block_info ours = {0};
    TRY(report(check_sized_struct(info, sizeof ours, "sluice_block_info", &why), &why));
    sluice_status status = SLUICE_INVALID_POINTER;
    pool *each = NULL;
    for (size_t i = 0; status == SLUICE_INVALID_POINTER && (each = process_pool_in_use(i)); i++)
        status = pool_block_info(each, (uintptr_t)ptr, &ours);
    if (status == SLUICE_OK)
        fill_sized_struct(info, &ours, sizeof ours);
    return report_on_block(status, ptr, &why);
}
