#include "rig.h"

#include "base/size.h"

#include <stdlib.h>
#include <string.h>

sluice_status rig_make_streams(rig *bench, size_t count, failure *why) {
    if (count <= bench->stream_count)
        return SLUICE_OK;
    TRY(gpu_create_streams(&bench->card, bench->streams + bench->stream_count,
                           count - bench->stream_count, why));
    bench->stream_count = count;
    return SLUICE_OK;
}

sluice_status rig_prepare(rig *bench, failure *why) {
    const allocator *subject = &bench->subject;
    if (!subject->prepare)
        return SLUICE_OK;
    for (; bench->prepared_count < bench->stream_count; bench->prepared_count++)
        TRY(allocator_check(subject, subject->prepare(bench->streams[bench->prepared_count]), why));
    return SLUICE_OK;
}

sluice_status rig_start(rig *bench, uint64_t room, failure *why) {
    const allocator *subject = &bench->subject;
    return subject->start ? allocator_check(subject, subject->start(room), why) : SLUICE_OK;
}

static void unload_trace(rig *bench) {
    if (bench->recorded_path)
        trace_destroy(&bench->recorded);
    free(bench->recorded_path);
    bench->recorded_path = NULL;
}

sluice_status rig_load_trace(rig *bench, const char *path, failure *why) {
    if (bench->recorded_path && strcmp(bench->recorded_path, path) == 0)
        return SLUICE_OK;
    unload_trace(bench);
    TRY(trace_read(&bench->recorded, path, why));
    bench->recorded_path = strdup(path);
    if (!bench->recorded_path) {
        trace_destroy(&bench->recorded);
        return FAIL_HOST_MEMORY(why);
    }
    if (bench->recorded.peak_in_use == 0)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the trace allocates nothing");
    return rig_make_streams(bench, bench->recorded.stream_count, why);
}

/* Its process lives on while the next ones measure, so it must hold nothing. */
static sluice_status empty_sluice(failure *why) {
    (void)sluice_trim(0, 0, SLUICE_WAIT, NULL);
    sluice_stats left = {.size = sizeof left};
    if (sluice_get_stats(0, &left) == SLUICE_OK && left.held)
        return FAIL(why, SLUICE_INVALID_STATE, "Sluice still holds %s", size_text(left.held).text);
    return SLUICE_OK;
}

/* Sluice remembers its peak and its page size, so only a new process is as good as new. */
sluice_status rig_reset(rig *bench, bool *reusable, failure *why) {
    if (bench->subject.is_sluice)
        TRY(empty_sluice(why));
    *reusable = !bench->subject.is_sluice && bench->subject.reset();
    return *reusable ? SLUICE_OK : ballast_drop(&bench->load, &bench->card, why);
}

void rig_destroy(rig *bench) {
    unload_trace(bench);
}
