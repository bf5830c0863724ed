/* The public calls for CUDA graphs. */
#include "api/blocks.h"
#include "api/report.h"
#include "heap/block.h"
#include "observe/trace.h"
#include "process/process.h"
#include "scope/announce.h"
#include "scope/contract.h"
#include "scope/graph_pool.h"

static sluice_status find_device_of(sluice_graph_pool handle, pool **found, failure *why) {
    TRY(process_check_open(why));
    *found = handle ? process_known_pool(graph_pool_device(handle)) : NULL;
    return *found ? SLUICE_OK : graph_pool_refuse_handle(handle, why);
}

static sluice_status check_given(const void *pointer, const char *what, failure *why) {
    return pointer ? SLUICE_OK
                   : FAIL(why, SLUICE_INVALID_ARGUMENT, "the pointer for %s is NULL", what);
}

sluice_status sluice_graph_pool_create(sluice_graph_pool *graph_pool, int device) {
    failure why;
    pool *home = NULL;
    TRY(report(check_given(graph_pool, "the result", &why), &why));
    *graph_pool = 0;
    TRY(report(start_device(device, &home, &why), &why));
    return report(graph_pool_create(home, graph_pool, &why), &why);
}

sluice_status sluice_graph_pool_release(sluice_graph_pool graph_pool) {
    failure why;
    pool *home = NULL;
    sluice_status status = find_device_of(graph_pool, &home, &why);
    return report_unless_closed(status ? status : graph_pool_release(home, graph_pool, &why), &why);
}

sluice_status sluice_graph_pool_alloc(void **ptr, size_t size, sluice_graph_pool graph_pool,
                                      sluice_stream stream) {
    failure why;
    pool *home = NULL;
    if (ptr)
        *ptr = NULL;
    TRY(report(find_device_of(graph_pool, &home, &why), &why));
    order wish = {size, BLOCK_ALIGNMENT, stream, .graph_pool = graph_pool};
    return allocate_or_report(ptr, wish, graph_pool_device(graph_pool));
}

sluice_status sluice_graph_pool_save(sluice_graph_pool graph_pool, sluice_saved_block *blocks,
                                     size_t capacity, size_t *count) {
    failure why;
    pool *home = NULL;
    TRY(report(check_given(count, "the count", &why), &why));
    if (capacity)
        TRY(report(check_given(blocks, "the blocks", &why), &why));
    TRY(report(find_device_of(graph_pool, &home, &why), &why));
    return report(graph_pool_save(home, graph_pool, blocks, capacity, count, &why), &why);
}

sluice_status sluice_graph_pool_restore(sluice_graph_pool graph_pool,
                                        const sluice_saved_block *blocks, size_t count,
                                        sluice_stream stream) {
    failure why;
    pool *home = NULL;
    if (count)
        TRY(report(check_given(blocks, "the blocks", &why), &why));
    TRY(report(find_device_of(graph_pool, &home, &why), &why));
    range_list before = {0};
    bool is_traced = trace_is_on();
    sluice_status status = is_traced ? pool_list_ranges(home, &before, &why) : SLUICE_OK;
    if (status == SLUICE_OK)
        status = graph_pool_restore(home, graph_pool, blocks, count, stream, &why);
    if (status == SLUICE_OK && is_traced)
        trace_restore(home, graph_pool, &before, stream);
    range_list_discard(&before);
    return report(status, &why);
}

sluice_status sluice_begin_capture(int device, sluice_stream stream, sluice_graph_pool graph_pool) {
    failure why;
    pool *home = NULL;
    TRY(report(start_device(device, &home, &why), &why));
    return report(announce_capture(home, stream, graph_pool, &why), &why);
}

sluice_status sluice_notice_capture(int device, sluice_stream stream) {
    failure why;
    pool *home = NULL;
    TRY(report(process_find_pool(device, &home, &why), &why));
    return home ? report(notice_capture(home, stream, &why), &why) : SLUICE_OK;
}

sluice_status sluice_end_capture(int device, sluice_stream stream) {
    failure why;
    pool *home = NULL;
    TRY(report(process_find_pool(device, &home, &why), &why));
    return home ? report(end_announced_capture(home, stream, &why), &why) : SLUICE_OK;
}
