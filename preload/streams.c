/* While a capture is open, Sluice has to ask the driver about every stream that it is given. A free
 * must not, so frees on attached streams are put off: until the next allocation, or the moment
 * before any stream could join or leave a capture. */
#include "streams.h"

#include "base/array.h"
#include "base/clock.h"
#include "devices.h"
#include "gate.h"
#include "lookup.h"
#include "messages.h"
#include "session.h"

#include <pthread.h>
#include <stdlib.h>

enum { PLACES = 4093, PROBES = 8, MOST_ATTACHED = 512 };

typedef struct attachment {
    _Atomic(CUstream) stream; /* or NULL */
    atomic_int device;
} attachment;

typedef struct capture {
    CUstream stream;
    CUcontext context;
    pthread_t thread;
    int device;
    capture_target target;
    bool is_announced;
} capture;

typedef struct late_free {
    CUdeviceptr address;
    CUstream stream; /* NULL if it waits for all the device's work */
    int device;
} late_free;

typedef ARRAY(late_free) late_frees;

static struct {
    pthread_mutex_t lock; /* taken first; guards the lists, and every change to the attachments */
    attachment places[PLACES + PROBES];
    attachment legacy[MAX_DEVICES];
    size_t attached;
    ARRAY(capture) captures;
    size_t beginning;       /* captures that the driver has been asked for, listed or not */
    bool comes_first;       /* so that no capture begins unseen, unless a call is missed */
    uint64_t warned;        /* a bit for each device that was told of a capture elsewhere */
    ARRAY(CUstream) doomed; /* destroyed by the program, in a capture */
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct {
    pthread_mutex_t lock; /* taken last; guards `frees` and changes to `captures` */
    late_frees frees;
    atomic_size_t count; /* put off, and not yet made */
    atomic_size_t captures;
    atomic_size_t frees_under_way; /* that saw no capture, and must end before one begins */
} late = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_default_stream(CUstream stream) {
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/* The place, among those of `stream`, that has `content`. */
static attachment *find_place(CUstream stream, CUstream content) {
    attachment *first = &watch.places[(uintptr_t)stream % PLACES];
    for (attachment *place = first; place < first + PROBES; place++)
        if (atomic_load(&place->stream) == content)
            return place;
    return NULL;
}

bool streams_may_be_capturing(void) {
    return atomic_load(&late.captures) > 0;
}

static bool driver_says_capturing(CUstream stream) {
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = REAL(cuStreamIsCapturing, stream, &status);
    return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE
                                  : result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

__attribute__((noinline)) static CUresult ask_driver_about(CUstream stream, stream_facts *facts) {
    *facts = (stream_facts){.stream = stream};
    /* Some questions about a stream ruin its capture, so that one comes first. */
    facts->is_capturing = stream != CU_STREAM_LEGACY && driver_says_capturing(stream);
    if (facts->is_capturing)
        return CUDA_SUCCESS;
    TRY_CUDA(is_default_stream(stream) ? REAL(cuCtxGetCurrent, &facts->context)
                                       : REAL(cuStreamGetCtx, stream, &facts->context));
    TRY_CUDA(device_of_context(facts->context, &facts->device));
    facts->is_attached = stream == CU_STREAM_LEGACY &&
                         facts->context == device_context(facts->device) &&
                         atomic_load(&watch.legacy[facts->device].stream);
    return CUDA_SUCCESS;
}

CUresult stream_describe(CUstream stream, stream_facts *facts) {
    const attachment *place = find_place(stream, stream);
    if (!place)
        return ask_driver_about(stream, facts);
    int device = atomic_load(&place->device);
    *facts = (stream_facts){
        .stream = stream, .context = device_context(device), .device = device, .is_attached = true};
    return CUDA_SUCCESS;
}

CUresult stream_assume_current_context(stream_facts *facts) {
    TRY_CUDA(REAL(cuCtxGetCurrent, &facts->context));
    return device_of_context(facts->context, &facts->device);
}

bool stream_is_capturing(const stream_facts *facts) {
    bool is_unsure =
        facts->is_attached ? streams_may_be_capturing() : facts->stream == CU_STREAM_LEGACY;
    return is_unsure ? driver_says_capturing(facts->stream) : facts->is_capturing;
}

/* ---- Attaching ---- */

/* If this library was loaded late, the program may have kept the driver's own call, and destroy a
 * stream unseen. JAX and TensorFlow allocate on their own streams alone. */
static bool sees_life_of_streams(framework_id caller) {
    static atomic_int is_preloaded = -1;
    if (atomic_load(&is_preloaded) < 0)
        atomic_store(&is_preloaded, lookup_is_preloaded());
    return !lookup_missed_a_call() && (atomic_load(&is_preloaded) || caller == FRAMEWORK_JAX ||
                                       caller == FRAMEWORK_TENSORFLOW);
}

static attachment *find_empty_place(const stream_facts *facts) {
    attachment *legacy = &watch.legacy[facts->device];
    if (facts->stream == CU_STREAM_LEGACY)
        return atomic_load(&legacy->stream) ? NULL : legacy;
    return find_place(facts->stream, facts->stream) ? NULL : find_place(facts->stream, NULL);
}

void stream_try_to_attach(const stream_facts *facts, framework_id caller) {
    if (facts->stream == CU_STREAM_PER_THREAD || !sees_life_of_streams(caller))
        return;
    pthread_mutex_lock(&watch.lock);
    attachment *place = find_empty_place(facts);
    if (place && watch.attached < MOST_ATTACHED && !streams_may_be_capturing() &&
        !lookup_missed_a_call() &&
        sluice_attach_stream(facts->device, facts->stream) == SLUICE_OK) {
        watch.attached++;
        atomic_store(&place->device, facts->device);
        atomic_store(&place->stream, facts->stream);
    }
    pthread_mutex_unlock(&watch.lock);
}

static void detach(attachment *place) {
    CUstream stream = atomic_exchange(&place->stream, NULL);
    watch.attached--;
    (void)sluice_detach_stream(atomic_load(&place->device), stream);
}

/* Steps through the device's attachments, from *cursor = 0. */
static attachment *next_attachment(int device, size_t *cursor) {
    while (*cursor <= PLACES + PROBES) {
        size_t at = (*cursor)++;
        attachment *place = at < PLACES + PROBES ? &watch.places[at] : &watch.legacy[device];
        if (atomic_load(&place->stream) && atomic_load(&place->device) == device)
            return place;
    }
    return NULL;
}

static void detach_all(int device) {
    size_t cursor = 0;
    for (attachment *each; watch.attached > 0 && (each = next_attachment(device, &cursor));)
        detach(each);
}

bool streams_are_idle(int device) {
    pthread_mutex_lock(&watch.lock);
    bool are_idle = watch.attached > 0 && !streams_may_be_capturing();
    size_t cursor = 0;
    for (const attachment *each; are_idle && (each = next_attachment(device, &cursor));)
        are_idle = REAL(cuStreamQuery, atomic_load(&each->stream)) != CUDA_ERROR_NOT_READY;
    pthread_mutex_unlock(&watch.lock);
    return are_idle;
}

/* ---- Frees, at once or later ---- */

static CUresult make_free(late_free due) {
    if (!due.stream) {
        TRY_CUDA(device_synchronize(due.device));
        TRY_CUDA(device_quiet_stream(due.device, &due.stream));
    }
    return result_of(sluice_free((void *)(uintptr_t)due.address, due.stream));
}

/* False if no capture is open after all, or host memory ran out. */
static bool put_off(late_free due) {
    pthread_mutex_lock(&late.lock);
    bool is_put_off = streams_may_be_capturing() && ARRAY_RESERVE(&late.frees, 1);
    if (is_put_off) {
        late.frees.items[late.frees.count++] = due;
        atomic_fetch_add(&late.count, 1);
    }
    pthread_mutex_unlock(&late.lock);
    return is_put_off;
}

static CUresult free_now_or_later(late_free due) {
    atomic_fetch_add(&late.frees_under_way, 1);
    CUresult result = streams_may_be_capturing() && put_off(due) ? CUDA_SUCCESS : make_free(due);
    atomic_fetch_sub(&late.frees_under_way, 1);
    return result;
}

__attribute__((noinline)) static bool is_legacy_attached(int *device) {
    stream_facts facts = {0};
    bool is_attached = session_is_open() &&
                       ask_driver_about(CU_STREAM_LEGACY, &facts) == CUDA_SUCCESS &&
                       facts.is_attached;
    *device = facts.device;
    return is_attached;
}

bool stream_takes_frees_at_once(CUstream stream, int *device) {
    if (streams_may_be_capturing())
        return false;
    const attachment *place = find_place(stream, stream);
    if (place) {
        *device = atomic_load(&place->device);
        return true;
    }
    return stream == CU_STREAM_LEGACY && is_legacy_attached(device);
}

CUresult stream_free_attached(CUstream stream, CUdeviceptr address) {
    return free_now_or_later((late_free){.address = address, .stream = stream});
}

CUresult streams_free_after_all_work(int device, CUdeviceptr address) {
    return free_now_or_later((late_free){.address = address, .device = device});
}

CUresult streams_wait_unless_capturing(CUcontext context, bool *has_waited) {
    atomic_fetch_add(&late.frees_under_way, 1);
    *has_waited = !streams_may_be_capturing();
    CUresult result = *has_waited ? context_synchronize(context) : CUDA_SUCCESS;
    atomic_fetch_sub(&late.frees_under_way, 1);
    return result;
}

/* The caller has watch.lock, so that no stream in the list is destroyed meanwhile. */
static void catch_up(void) {
    pthread_mutex_lock(&late.lock);
    late_frees due = late.frees;
    late.frees = (late_frees){0};
    pthread_mutex_unlock(&late.lock);
    for (size_t i = 0; i < due.count; i++)
        if (due.items[i].stream || !put_off(due.items[i]))
            (void)make_free(due.items[i]);
    atomic_fetch_sub(&late.count, due.count);
    free(due.items);
}

void streams_catch_up(void) {
    if (atomic_load(&late.count) == 0)
        return;
    pthread_mutex_lock(&watch.lock);
    catch_up();
    pthread_mutex_unlock(&watch.lock);
}

/* ---- Captures ---- */

static void count_captures(void) {
    pthread_mutex_lock(&late.lock);
    atomic_store(&late.captures, watch.captures.count);
    pthread_mutex_unlock(&late.lock);
}

/* A thread has a stream of its own in each context. */
static capture *find_capture(CUstream stream) {
    CUcontext context = NULL;
    if (stream == CU_STREAM_PER_THREAD)
        (void)REAL(cuCtxGetCurrent, &context);
    for (size_t i = 0; i < watch.captures.count; i++) {
        capture *each = &watch.captures.items[i];
        if (each->stream == stream &&
            (stream != CU_STREAM_PER_THREAD ||
             (pthread_equal(each->thread, pthread_self()) && each->context == context)))
            return each;
    }
    return NULL;
}

/* Any device's streams may join. There a stream of this library's own holds the announcement, until
 * no capture is left. */
static void warn_other_devices(CUcontext origin) {
    for (int device = 0; device < MAX_DEVICES; device++) {
        CUstream quiet = NULL;
        if (device_context(device) && device_context(device) != origin &&
            !(watch.warned & device_bit(device)) &&
            device_quiet_stream(device, &quiet) == CUDA_SUCCESS &&
            sluice_begin_capture(device, quiet, 0) == SLUICE_OK)
            watch.warned |= device_bit(device);
    }
}

static void lift_warning(int device) {
    CUstream quiet = NULL;
    if (watch.warned & device_bit(device) && device_quiet_stream(device, &quiet) == CUDA_SUCCESS)
        (void)sluice_end_capture(device, quiet);
    watch.warned &= ~device_bit(device);
}

static bool add_capture(const stream_facts *facts, capture_target target) {
    if (!ARRAY_RESERVE(&watch.captures, 1))
        return false;
    capture *added = &watch.captures.items[watch.captures.count++];
    *added = (capture){facts->stream, facts->context, pthread_self(), facts->device, target, false};
    count_captures();
    while (atomic_load(&late.frees_under_way) > 0)
        clock_sleep(10 * MICROSECOND);
    warn_other_devices(facts->context);
    /* This is refused if an adapter has announced it already, which does as well. */
    added->is_announced = facts->context == device_context(facts->device) &&
                          sluice_begin_capture(facts->device, facts->stream, 0) == SLUICE_OK;
    return true;
}

static void destroy_doomed(void) {
    for (size_t i = watch.doomed.count; i-- > 0;) {
        CUstream stream = watch.doomed.items[i];
        if (driver_says_capturing(stream))
            continue;
        watch.doomed.items[i] = watch.doomed.items[--watch.doomed.count];
        attachment *place = find_place(stream, stream);
        if (place)
            detach(place);
        (void)REAL(cuStreamDestroy_v2, stream);
    }
}

/* A context fence would ruin any capture. A stream cannot be detached in one, so that waits for the
 * last one's end. */
static void review_promises(void) {
    bool sees_all = watch.comes_first && !lookup_missed_a_call() && session_is_open();
    sluice_private_vouch_for_contexts(sees_all);
    sluice_private_allow_context_fences(sees_all && watch.beginning + watch.captures.count == 0);
    for (int device = 0;
         lookup_missed_a_call() && !streams_may_be_capturing() && device < MAX_DEVICES; device++)
        detach_all(device);
}

void streams_start_watching(void) {
    bool comes_first = lookup_comes_first();
    pthread_mutex_lock(&watch.lock);
    watch.comes_first = comes_first;
    review_promises();
    pthread_mutex_unlock(&watch.lock);
    say(SLUICE_LOG_INFO, "%s",
        comes_first && !lookup_missed_a_call()
            ? "every capture is seen, so context fences are used"
            : "a capture may go unseen, so no context fence is used");
}

void streams_stop_trusting(void) {
    if (!session_has_begun())
        return;
    pthread_mutex_lock(&watch.lock);
    catch_up();
    review_promises();
    pthread_mutex_unlock(&watch.lock);
}

static void forget_capture(capture *ended) {
    if (ended->is_announced)
        (void)sluice_end_capture(ended->device, ended->stream);
    *ended = watch.captures.items[--watch.captures.count];
    while (watch.captures.count == 0 && watch.warned)
        lift_warning(__builtin_ctzll(watch.warned));
    count_captures();
    catch_up();
    destroy_doomed();
    review_promises();
}

capture_start streams_before_capture(CUstream stream, capture_target target) {
    gate_enter(); /* until it has begun */
    capture_start start = {.stream = stream, .is_watched = session_is_open()};
    if (!start.is_watched) {
        if (session_is_exiting())
            sluice_private_allow_context_fences(false);
        return start;
    }
    stream_facts facts;
    bool is_described = stream_describe(stream, &facts) == CUDA_SUCCESS && !facts.is_capturing;
    pthread_mutex_lock(&watch.lock);
    watch.beginning++;
    review_promises();
    catch_up();
    start.is_new = is_described && !find_capture(stream) && add_capture(&facts, target);
    pthread_mutex_unlock(&watch.lock);
    return start;
}

CUresult streams_after_beginning(const capture_start *start, CUresult result) {
    gate_leave();
    if (!start->is_watched)
        return result;
    pthread_mutex_lock(&watch.lock);
    capture *open = find_capture(start->stream);
    bool is_lost = result == CUDA_SUCCESS && !open; /* so its end will not be known */
    if (result == CUDA_SUCCESS && open && open->target != INTO_GRAPHICS)
        (void)sluice_notice_capture(open->device, open->stream);
    if (result != CUDA_SUCCESS && open && start->is_new)
        forget_capture(open);
    watch.beginning -= !is_lost;
    review_promises();
    pthread_mutex_unlock(&watch.lock);
    if (is_lost)
        lookup_note_missed_call("a capture");
    return result;
}

/* The driver may not be asked for a capturing stream's device. */
static void notice_branch(CUstream stream) {
    const attachment *place = find_place(stream, stream);
    uint64_t devices = place ? device_bit(atomic_load(&place->device)) : 0;
    pthread_mutex_lock(&watch.lock);
    for (size_t i = 0; !place && i < watch.captures.count; i++)
        devices |= device_bit(watch.captures.items[i].device);
    pthread_mutex_unlock(&watch.lock);
    for (; devices; devices &= devices - 1)
        (void)sluice_notice_capture(__builtin_ctzll(devices), stream);
}

/* The stream's earlier frees are not the graph's. */
CUresult streams_wait_for_event(CUstream stream, CUevent event, unsigned flags) {
    streams_catch_up();
    bool may_join =
        streams_may_be_capturing() && stream != CU_STREAM_LEGACY && !driver_says_capturing(stream);
    TRY_CUDA(REAL(cuStreamWaitEvent, stream, event, flags));
    if (may_join && driver_says_capturing(stream))
        notice_branch(stream);
    return CUDA_SUCCESS;
}

CUresult streams_end_capture(CUstream stream, CUgraph *graph) {
    streams_catch_up();
    CUresult result = REAL(cuStreamEndCapture, stream, graph);
    pthread_mutex_lock(&watch.lock);
    capture *ended = find_capture(stream);
    if (ended && ended->target != INTO_GRAPHICS && !driver_says_capturing(stream))
        forget_capture(ended);
    pthread_mutex_unlock(&watch.lock);
    return result;
}

/* The driver does not say that cuStreamIsCapturing knows of these. */
CUresult streams_end_graphics_capture(CUstream stream) {
    streams_catch_up();
    TRY_CUDA(REAL(cuStreamEndCaptureToCig, stream));
    pthread_mutex_lock(&watch.lock);
    capture *ended = find_capture(stream);
    if (ended)
        forget_capture(ended);
    pthread_mutex_unlock(&watch.lock);
    return CUDA_SUCCESS;
}

/* A capture dies with its stream, but Sluice must hear of its end while the stream lives. */
static void abandon_capture(capture *open) {
    CUgraph graph = NULL;
    if (open->target == INTO_GRAPHICS)
        (void)REAL(cuStreamEndCaptureToCig, open->stream);
    else if (REAL(cuStreamEndCapture, open->stream, &graph) == CUDA_SUCCESS &&
             open->target == INTO_NEW_GRAPH)
        (void)REAL(cuGraphDestroy, graph);
    forget_capture(open);
}

/* ---- The end of a stream ---- */

bool streams_before_destroy(CUstream stream) {
    if (!stream || is_default_stream(stream) ||
        (!find_place(stream, stream) && !streams_may_be_capturing()))
        return true;
    pthread_mutex_lock(&watch.lock);
    catch_up();
    capture *open = find_capture(stream);
    if (open)
        abandon_capture(open);
    attachment *place = find_place(stream, stream);
    bool must_stay = place && streams_may_be_capturing() && driver_says_capturing(stream);
    if (must_stay && ARRAY_RESERVE(&watch.doomed, 1))
        watch.doomed.items[watch.doomed.count++] = stream;
    if (place && !must_stay)
        detach(place);
    pthread_mutex_unlock(&watch.lock);
    return !must_stay;
}

void streams_before_context_ends(CUcontext context) {
    pthread_mutex_lock(&watch.lock);
    for (size_t i = watch.captures.count; i-- > 0;)
        if (watch.captures.items[i].context == context)
            abandon_capture(&watch.captures.items[i]);
    pthread_mutex_unlock(&watch.lock);
}

void streams_before_reset(int device) {
    pthread_mutex_lock(&watch.lock);
    catch_up();
    for (size_t i = watch.captures.count; i-- > 0;)
        if (device_has_primary_context(device, watch.captures.items[i].context))
            abandon_capture(&watch.captures.items[i]);
    lift_warning(device);
    detach_all(device);
    pthread_mutex_unlock(&watch.lock);
}
