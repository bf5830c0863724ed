/* A caller's functions, queued on a stream. */
#include "capture.h"
#include "entry.h"
#include "schedule.h"

#include <stdlib.h>

typedef struct HostFunction {
    Deferred deferred;
    Clock earlier;
    CUhostFn function; /* One of these two is set. */
    CUstreamCallback callback;
    CUstream stream;
    void *data;
} HostFunction;

static void call(void *argument) {
    HostFunction *queued = argument;
    if (queued->function)
        queued->function(queued->data);
    else
        queued->callback(queued->stream, CUDA_SUCCESS, queued->data);
    free(queued);
}

/* That it runs tells the host that the work before it has finished. */
static void become_due(Deferred *deferred) {
    HostFunction *queued = (HostFunction *)deferred;
    clock_show_host(&queued->earlier);
    clock_clear(&queued->earlier);
    lock_call_after((Callback){call, queued});
}

static CUresult queue(HostFunction wanted) {
    Stream *stream = NULL;
    TRY(stream_find(wanted.stream, &stream));
    REQUIRE(wanted.function || wanted.callback, CUDA_ERROR_INVALID_VALUE);
    TRY(capture_forbid_on(stream));
    TRY(stream_prepare(stream));
    HostFunction *queued = allocate(sizeof *queued);
    *queued = wanted;
    queued->deferred.run_and_free = become_due;
    clock_merge(&queued->earlier, &stream->clock);
    if (clock_hold(&stream->clock))
        schedule_defer(&queued->deferred, &stream->clock);
    else
        become_due(&queued->deferred);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    ENTER(cuLaunchHostFunc);
    return queue((HostFunction){.function = function, .stream = stream, .data = data});
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *data,
                             unsigned flags) {
    ENTER(cuStreamAddCallback);
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    return queue((HostFunction){.callback = callback, .stream = stream, .data = data});
}
