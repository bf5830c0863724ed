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

static ContextStreams of_context[MOST_CONTEXTS];
static Handles handles = {.kind = HANDLE_STREAM, .recycles = true};

/* The stream is gone if its context has been reset since. */
static _Thread_local struct {
    Stream *stream;
    uint64_t context_id;
} per_thread[MOST_CONTEXTS];

static ContextStreams *streams_of(const Context *context) {
    return &of_context[context_number(context)];
}

static Stream *create(Context *context, StreamKind kind) {
    Stream *stream = allocate(sizeof *stream);
    stream->context = context;
    stream->kind = kind;
    stream->timeline = timeline_create();
    LIST_INSERT_HEAD(&streams_of(context)->live, stream, in_context);
    return stream;
}

static void destroy(Stream *stream) {
    ContextStreams *streams = streams_of(stream->context);
    capture_abandon(stream);
    clock_merge(&streams->destroyed, &stream->clock);
    if (stream->ahead_of_legacy)
        clock_merge(&streams->destroyed_blocking, &stream->clock);
    LIST_REMOVE(stream, in_context);
    clock_clear(&stream->clock);
    timeline_release(stream->timeline);
    free(stream);
}

void streams_reset(const Context *context) {
    ContextStreams *streams = streams_of(context);
    for (uint64_t handle = 0; (handle = handles_next(&handles, handle));)
        if (((Stream *)handles_find(&handles, handle))->context == context)
            handles_remove(&handles, handle);
    for (Stream *stream = LIST_FIRST(&streams->live), *next; stream; stream = next) {
        next = LIST_NEXT(stream, in_context);
        destroy(stream);
    }
    streams->legacy = NULL;
}

static bool has_per_thread_stream(const Context *context) {
    int number = context_number(context);
    return per_thread[number].stream && per_thread[number].context_id == context->id;
}

static void on_thread_exit(void *unused) {
    (void)unused;
    LOCKED();
    for (int number = 0; number < MOST_CONTEXTS && !is_forked(); number++) {
        if (has_per_thread_stream(context_numbered(number)))
            destroy(per_thread[number].stream);
        per_thread[number].stream = NULL;
    }
}

static Stream *per_thread_stream(Context *context) {
    static pthread_key_t key;
    static bool have_key;
    int number = context_number(context);
    if (has_per_thread_stream(context))
        return per_thread[number].stream;
    have_key = have_key || pthread_key_create(&key, on_thread_exit) == 0;
    if (!have_key || pthread_setspecific(key, &key) != 0)
        die("cannot watch for the thread's exit");
    per_thread[number].stream = create(context, STREAM_BLOCKING);
    per_thread[number].context_id = context->id;
    return per_thread[number].stream;
}

static Stream *legacy_stream(Context *context) {
    if (!streams_of(context)->legacy)
        streams_of(context)->legacy = create(context, STREAM_LEGACY);
    return streams_of(context)->legacy;
}

static bool is_default(CUstream handle) {
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

CUresult stream_find(CUstream handle, Stream **stream) {
    if (is_default(handle)) {
        Context *context = NULL;
        TRY(context_current(&context));
        *stream =
            handle == CU_STREAM_PER_THREAD ? per_thread_stream(context) : legacy_stream(context);
        return CUDA_SUCCESS;
    }
    *stream = handles_expect(&handles, handle);
    REQUIRE(*stream, CUDA_ERROR_INVALID_HANDLE);
    return context_check((*stream)->context);
}

static void follow_blocking_streams(Stream *legacy) {
    ContextStreams *streams = streams_of(legacy->context);
    for (Stream *other = LIST_FIRST(&streams->live); other; other = LIST_NEXT(other, in_context)) {
        if (other->ahead_of_legacy)
            clock_merge(&legacy->clock, &other->clock);
        other->ahead_of_legacy = false;
    }
    clock_merge(&legacy->clock, &streams->destroyed_blocking);
    clock_clear(&streams->destroyed_blocking);
}

CUresult stream_prepare(Stream *stream) {
    if (stream->capture)
        return capture_check(stream->capture);
    if (stream->kind == STREAM_LEGACY) {
        TRY(capture_forbid_legacy(stream->context));
        follow_blocking_streams(stream);
    } else if (stream->kind == STREAM_BLOCKING) {
        clock_merge(&stream->clock, &legacy_stream(stream->context)->clock);
        stream->ahead_of_legacy = true;
    }
    return CUDA_SUCCESS;
}

void stream_gather_context(const Context *context, Clock *clock) {
    ContextStreams *streams = streams_of(context);
    for (Stream *stream = LIST_FIRST(&streams->live); stream;
         stream = LIST_NEXT(stream, in_context))
        clock_merge(clock, &stream->clock);
    clock_merge(clock, &streams->destroyed);
}

void stream_wait_for_context(const Context *context) {
    Clock all = {0};
    stream_gather_context(context, &all);
    host_wait(&all);
    clock_clear(&all);
}

static unsigned waits_that_block_launches[MOST_CONTEXTS];
static bool launches_pass;

void sluice_sim_waits_block_launches(bool enabled) {
    LOCKED();
    launches_pass = !enabled;
    lock_wake();
}

void stream_wait_and_block_launches(const Context *context) {
    waits_that_block_launches[context_number(context)]++;
    stream_wait_for_context(context);
    waits_that_block_launches[context_number(context)]--;
    lock_wake();
}

void stream_await_turn_to_launch(const Context *context) {
    while (!launches_pass && waits_that_block_launches[context_number(context)])
        lock_wait();
}

void stream_finish_context(const Context *context) {
    Clock all = {0};
    stream_gather_context(context, &all);
    schedule_finish(&all);
    clock_clear(&all);
}

CUresult cuCtxSynchronize(void) {
    ENTER(cuCtxSynchronize);
    Context *context = NULL;
    TRY(context_current(&context));
    TRY(capture_forbid_context_wait(context));
    stream_wait_for_context(context);
    return context_check(context);
}

static CUresult create_named(CUstream *stream, unsigned flags) {
    Context *context = NULL;
    TRY(context_current(&context));
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    Stream *created = create(context, flags ? STREAM_NON_BLOCKING : STREAM_BLOCKING);
    *stream = handle_as_pointer(handles_add(&handles, created));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(cuStreamCreate);
    return create_named(stream, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    ENTER(cuStreamCreateWithPriority);
    (void)priority;
    return create_named(stream, flags);
}

static CUresult destroy_named(CUstream stream) {
    REQUIRE(!is_default(stream), CUDA_ERROR_INVALID_HANDLE);
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    handles_remove(&handles, (uintptr_t)stream);
    destroy(found);
    return CUDA_SUCCESS;
}

/* The first form waits for the stream's work. */
CUresult cuStreamDestroy(CUstream stream) {
    ENTER(cuStreamDestroy);
    REQUIRE(!is_default(stream), CUDA_ERROR_INVALID_HANDLE);
    Stream *found = NULL;
    TRY(stream_find(stream, &found));
    host_wait(&found->clock);
    return destroy_named(stream);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER(cuStreamDestroy_v2);
    return destroy_named(stream);
}

/* Even a question counts as a use of the legacy stream. */
static CUresult find_to_ask(CUstream handle, Stream **stream) {
    TRY(stream_find(handle, stream));
    return (*stream)->kind == STREAM_LEGACY ? capture_forbid_legacy((*stream)->context)
                                            : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER(cuStreamGetCtx);
    Stream *found = NULL;
    TRY(find_to_ask(stream, &found));
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    *context = found->context;
    return CUDA_SUCCESS;
}

/* There are no green contexts here. */
CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green) {
    ENTER(cuStreamGetGreenCtx);
    Stream *found = NULL;
    TRY(find_to_ask(stream, &found));
    REQUIRE(green, CUDA_ERROR_INVALID_VALUE);
    *green = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    ENTER(cuStreamGetId);
    Stream *found = NULL;
    TRY(find_to_ask(stream, &found));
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
    const Context *context = found->context;
    host_wait(&found->clock);
    return context_check(context);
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
