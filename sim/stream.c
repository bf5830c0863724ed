#include "stream.h"

#include "capture.h"
#include "context.h"
#include "entry.h"
#include "handles.h"
#include "reset.h"
#include "schedule.h"
#include "sluice_sim.h"

#include <stdlib.h>

typedef struct ContextStreams {
    LIST_HEAD(, Stream) live;
    Stream *legacy;
    Clock destroyed;          /* The work of destroyed streams... */
    Clock destroyed_blocking; /* ...and the part that the legacy stream has yet to merge. */
} ContextStreams;

static ContextStreams contexts[MOST_DEVICES];
static Handles handles = {.kind = HANDLE_STREAM, .recycles = true};

/* The stream is gone if its context has been reset since. */
static _Thread_local struct {
    Stream *stream;
    uint64_t context_id;
} per_thread[MOST_DEVICES];

static Stream *create(int device, StreamKind kind) {
    Stream *stream = allocate(sizeof *stream);
    stream->device = device;
    stream->kind = kind;
    stream->timeline = timeline_create();
    LIST_INSERT_HEAD(&contexts[device].live, stream, in_context);
    return stream;
}

static void destroy(Stream *stream) {
    ContextStreams *context = &contexts[stream->device];
    capture_abandon(stream);
    clock_merge(&context->destroyed, &stream->clock);
    if (stream->ahead_of_legacy)
        clock_merge(&context->destroyed_blocking, &stream->clock);
    LIST_REMOVE(stream, in_context);
    clock_clear(&stream->clock);
    timeline_release(stream->timeline);
    free(stream);
}

void streams_reset(int device) {
    ContextStreams *context = &contexts[device];
    for (uint64_t handle = 0; (handle = handles_next(&handles, handle));)
        if (((Stream *)handles_find(&handles, handle))->device == device)
            handles_remove(&handles, handle);
    for (Stream *stream = LIST_FIRST(&context->live), *next; stream; stream = next) {
        next = LIST_NEXT(stream, in_context);
        destroy(stream);
    }
    context->legacy = NULL;
}

static bool has_per_thread_stream(int device) {
    return per_thread[device].stream && per_thread[device].context_id == context_id(device);
}

static void on_thread_exit(void *unused) {
    (void)unused;
    LOCKED();
    for (int device = 0; device < MOST_DEVICES && !is_forked(); device++) {
        if (has_per_thread_stream(device))
            destroy(per_thread[device].stream);
        per_thread[device].stream = NULL;
    }
}

static Stream *per_thread_stream(int device) {
    static pthread_key_t key;
    static bool have_key;
    if (has_per_thread_stream(device))
        return per_thread[device].stream;
    have_key = have_key || pthread_key_create(&key, on_thread_exit) == 0;
    if (!have_key || pthread_setspecific(key, &key) != 0)
        die("cannot watch for the thread's exit");
    per_thread[device].stream = create(device, STREAM_BLOCKING);
    per_thread[device].context_id = context_id(device);
    return per_thread[device].stream;
}

static Stream *legacy_stream(int device) {
    if (!contexts[device].legacy)
        contexts[device].legacy = create(device, STREAM_LEGACY);
    return contexts[device].legacy;
}

static bool is_default(CUstream handle) {
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

CUresult stream_find(CUstream handle, Stream **stream) {
    if (is_default(handle)) {
        int device = 0;
        TRY(context_current(&device));
        *stream =
            handle == CU_STREAM_PER_THREAD ? per_thread_stream(device) : legacy_stream(device);
        return CUDA_SUCCESS;
    }
    *stream = handles_expect(&handles, handle);
    REQUIRE(*stream, CUDA_ERROR_INVALID_HANDLE);
    return context_check((*stream)->device);
}

static void follow_blocking_streams(Stream *legacy) {
    ContextStreams *context = &contexts[legacy->device];
    for (Stream *other = LIST_FIRST(&context->live); other; other = LIST_NEXT(other, in_context)) {
        if (other->ahead_of_legacy)
            clock_merge(&legacy->clock, &other->clock);
        other->ahead_of_legacy = false;
    }
    clock_merge(&legacy->clock, &context->destroyed_blocking);
    clock_clear(&context->destroyed_blocking);
}

CUresult stream_prepare(Stream *stream) {
    if (stream->capture)
        return capture_check(stream->capture);
    if (stream->kind == STREAM_LEGACY) {
        TRY(capture_forbid_legacy(stream->device));
        follow_blocking_streams(stream);
    } else if (stream->kind == STREAM_BLOCKING) {
        clock_merge(&stream->clock, &legacy_stream(stream->device)->clock);
        stream->ahead_of_legacy = true;
    }
    return CUDA_SUCCESS;
}

void stream_gather_device(int device, Clock *clock) {
    ContextStreams *context = &contexts[device];
    for (Stream *stream = LIST_FIRST(&context->live); stream;
         stream = LIST_NEXT(stream, in_context))
        clock_merge(clock, &stream->clock);
    clock_merge(clock, &context->destroyed);
}

void stream_wait_for_device(int device) {
    Clock all = {0};
    stream_gather_device(device, &all);
    host_wait(&all);
    clock_clear(&all);
}

void stream_finish_device(int device) {
    Clock all = {0};
    stream_gather_device(device, &all);
    schedule_finish(&all);
    clock_clear(&all);
}

CUresult cuCtxSynchronize(void) {
    ENTER(cuCtxSynchronize);
    int device = 0;
    TRY(context_current(&device));
    TRY(capture_forbid_device_wait(device));
    stream_wait_for_device(device);
    return context_check(device);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(cuStreamCreate);
    int device = 0;
    TRY(context_current(&device));
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    Stream *created = create(device, flags ? STREAM_NON_BLOCKING : STREAM_BLOCKING);
    *stream = handle_as_pointer(handles_add(&handles, created));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER(cuStreamDestroy_v2);
    REQUIRE(!is_default(stream), CUDA_ERROR_INVALID_HANDLE);
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    handles_remove(&handles, (uintptr_t)stream);
    destroy(found);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER(cuStreamGetCtx);
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    *context = context_handle(found->device);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    ENTER(cuStreamGetId);
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    REQUIRE(id, CUDA_ERROR_INVALID_VALUE);
    TRY(capture_forbid_on(found));
    *id = found->timeline->id;
    return CUDA_SUCCESS;
}

static CUresult find_to_observe(CUstream handle, Stream **stream) {
    TRY(stream_find(handle, stream));
    TRY(capture_forbid_on(*stream));
    if ((*stream)->kind == STREAM_LEGACY)
        TRY(stream_prepare(*stream));
    return capture_forbid_unsafe_call();
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER(cuStreamQuery);
    Stream *found = NULL;
    TRY(find_to_observe(stream, &found));
    return host_query(&found->clock);
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(cuStreamSynchronize);
    Stream *found = NULL;
    TRY(find_to_observe(stream, &found));
    int device = found->device;
    host_wait(&found->clock);
    return context_check(device);
}

uint64_t sluice_sim_hold(struct CUstream_st *stream) {
    LOCKED();
    Stream *found = NULL;
    if (stream_find(stream, &found) != CUDA_SUCCESS || found->capture ||
        stream_prepare(found) != CUDA_SUCCESS)
        die("cannot hold stream %p: it is dead, in a capture, or needs a current context",
            (void *)stream);
    return schedule_hold(&found->clock);
}
