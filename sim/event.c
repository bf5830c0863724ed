/* Events: each is a copy of a stream's clock. */
#include "capture.h"
#include "device.h"
#include "entry.h"
#include "handles.h"
#include "schedule.h"
#include "sluice_sim.h"

#include <stdlib.h>

enum { EVENT_FLAGS = 7 }; /* Blocking sync, no timing, interprocess. */

typedef struct Event {
    int device;
    bool recorded;
    uint64_t capture_id; /* Of the capture that it was last recorded in, or 0. */
    Clock clock;
} Event;

static Handles handles = {.kind = HANDLE_EVENT};

static CUresult find(CUevent handle, Event **event) {
    *event = handles_find(&handles, (uintptr_t)handle);
    if (*event)
        return CUDA_SUCCESS;
    violation("%s was given event %p, which was destroyed or never created", call_name(),
              (void *)handle);
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(cuEventCreate);
    int device = 0;
    TRY(device_current(&device));
    REQUIRE(event && flags <= EVENT_FLAGS, CUDA_ERROR_INVALID_VALUE);
    Event *created = allocate(sizeof *created);
    created->device = device;
    *event = handle_as_pointer(handles_add(&handles, created));
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    ENTER(cuEventDestroy_v2);
    Event *found = NULL;
    TRY(find(event, &found));
    handles_remove(&handles, (uintptr_t)event);
    clock_clear(&found->clock);
    free(found);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(cuEventRecord);
    Event *found = NULL;
    Stream *on = NULL;
    TRY(find(event, &found));
    TRY(stream_find(stream, &on));
    REQUIRE(found->device == on->device, CUDA_ERROR_INVALID_HANDLE);
    TRY(stream_prepare(on));
    found->recorded = true;
    found->capture_id = on->capture ? capture_id(on->capture) : 0;
    clock_clear(&found->clock);
    if (!on->capture)
        clock_merge(&found->clock, &on->clock);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(cuStreamWaitEvent);
    Event *found = NULL;
    Stream *waiter = NULL;
    TRY(find(event, &found));
    TRY(stream_find(stream, &waiter));
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    TRY(stream_prepare(waiter));
    if (found->recorded && (found->capture_id || waiter->capture))
        return capture_wait(waiter, found->capture_id);
    clock_merge(&waiter->clock, &found->clock);
    return CUDA_SUCCESS;
}

static CUresult find_to_observe(CUevent handle, Event **event) {
    TRY(find(handle, event));
    TRY(capture_forbid_event((*event)->capture_id));
    return capture_forbid_unsafe_call();
}

CUresult cuEventQuery(CUevent event) {
    ENTER(cuEventQuery);
    Event *found = NULL;
    TRY(find_to_observe(event, &found));
    return host_query(&found->clock);
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(cuEventSynchronize);
    Event *found = NULL;
    TRY(find_to_observe(event, &found));
    host_wait(&found->clock);
    return CUDA_SUCCESS;
}

uint64_t sluice_sim_live_events(void) {
    LOCKED();
    return handles.live;
}
