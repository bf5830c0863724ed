/* The public calls for CUDA graphs. */
#include "api/blocks.h"
#include "api/report.h"
#include "graphs/announce.h"
#include "graphs/graph_pool.h"
#include "heap/block.h"
#include "observe/trace.h"
#include "process/process.h"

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
    pool *the_pool = NULL;
    TRY(report(check_given(graph_pool, "the result", &why), &why));
    *graph_pool = 0;
    TRY(report(start_device(device, &the_pool, &why), &why));
    return report(graph_pool_create(the_pool, graph_pool, &why), &why);
}

sluice_status sluice_graph_pool_release(sluice_graph_pool graph_pool) {
    failure why;
    pool *the_pool = NULL;
    sluice_status status = find_device_of(graph_pool, &the_pool, &why);
    return report_unless_closed(status ? status : graph_pool_release(the_pool, graph_pool, &why),
                                &why);
}

sluice_status sluice_graph_pool_alloc(void **ptr, size_t size, sluice_graph_pool graph_pool,
                                      sluice_stream stream) {
    failure why;
    pool *the_pool = NULL;
    if (ptr)
        *ptr = NULL;
    TRY(report(find_device_of(graph_pool, &the_pool, &why), &why));
    order wish = {size, BLOCK_ALIGNMENT, stream, .graph_pool = graph_pool};
    return allocate_or_report(ptr, wish, graph_pool_device(graph_pool));
}

sluice_status sluice_graph_pool_save(sluice_graph_pool graph_pool, sluice_saved_block *blocks,
                                     size_t capacity, size_t *count) {
    failure why;
    pool *the_pool = NULL;
    TRY(report(check_given(count, "the count", &why), &why));
    if (capacity)
        TRY(report(check_given(blocks, "the blocks", &why), &why));
    TRY(report(find_device_of(graph_pool, &the_pool, &why), &why));
    return report(graph_pool_save(the_pool, graph_pool, blocks, capacity, count, &why), &why);
}

sluice_status sluice_graph_pool_restore(sluice_graph_pool graph_pool,
                                        const sluice_saved_block *blocks, size_t count,
                                        sluice_stream stream) {
    failure why;
    pool *the_pool = NULL;
    if (count)
        TRY(report(check_given(blocks, "the blocks", &why), &why));
    TRY(report(find_device_of(graph_pool, &the_pool, &why), &why));
    range_list before = {0};
    bool is_traced = trace_is_on();
    sluice_status status = is_traced ? pool_list_ranges(the_pool, &before, &why) : SLUICE_OK;
    if (status == SLUICE_OK)
        status = graph_pool_restore(the_pool, graph_pool, blocks, count, stream, &why);
    if (status == SLUICE_OK && is_traced)
        trace_restore(the_pool, graph_pool, &before, stream);
    range_list_discard(&before);
    return report(status, &why);
}

sluice_status sluice_begin_capture(int device, sluice_stream stream, sluice_graph_pool graph_pool) {
    failure why;
    pool *the_pool = NULL;
    TRY(report(start_device(device, &the_pool, &why), &why));
    return report(announce_capture(the_pool, stream, graph_pool, &why), &why);
}

sluice_status sluice_notice_capture(int device, sluice_stream stream) {
    failure why;
    pool *the_pool = NULL;
    TRY(report(process_find_pool(device, &the_pool, &why), &why));
    return the_pool ? report(notice_capture(the_pool, stream, &why), &why) : SLUICE_OK;
}

sluice_status sluice_end_capture(int device, sluice_stream stream) {
    failure why;
    pool *the_pool = NULL;
    TRY(report(process_find_pool(device, &the_pool, &why), &why));
    return the_pool ? report(end_announced_capture(the_pool, stream, &why), &why) : SLUICE_OK;
}
