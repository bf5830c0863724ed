#include "support/harness.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum { GATE_COUNT = 1024, WAIT_UNTIL_AT_LEAST = 0 };

/* How long a real stream gets to finish, before it counts as held up or the test fails. */
enum { HELD_UP_MILLISECONDS = 100, FINISH_MILLISECONDS = 10000 };

static CUresult (*wait_for_value)(CUstream handle, CUdeviceptr word, uint32_t value, unsigned how);
static _Atomic uint32_t *gates;
static _Atomic uint64_t gates_used;

stream stream_create_on(int device, bool attached) {
    stream s = {.device = device};
    CUcontext previous = card_enter(device);
    CUDA(cuStreamCreate, (&s.handle, CU_STREAM_NON_BLOCKING));
    card_leave(previous);
    if (attached)
        stream_attach(&s);
    return s;
}

stream stream_create(void) {
    return stream_create_on(running()->test->device, running()->streams == ATTACHED);
}

stream stream_default(int device) {
    stream s = {.device = device};
    if (running()->streams == ATTACHED)
        stream_attach(&s);
    return s;
}

void stream_attach(stream *s) {
    sluice_status status = STEP(NEVER_WAITS, sluice_attach_stream(s->device, s->handle));
    if (is_injected_failure(status))
        status = sluice_attach_stream(s->device, s->handle);
    CHECK_OK(status);
    s->attached = true;
}

void stream_detach(stream *s) {
    sluice_status status = STEP(NEVER_WAITS, sluice_detach_stream(s->device, s->handle));
    if (is_injected_failure(status))
        status = sluice_detach_stream(s->device, s->handle);
    CHECK_OK(status);
    s->attached = false;
}

void stream_destroy(stream s) {
    if (s.attached)
        stream_detach(&s);
    CUcontext previous = card_enter(s.device);
    CUDA(cuStreamDestroy_v2, (s.handle));
    card_leave(previous);
}

void stream_follow(stream later, stream earlier) {
    CUcontext previous = card_enter(earlier.device);
    CUevent event = NULL;
    CUDA(cuEventCreate, (&event, CU_EVENT_DISABLE_TIMING));
    CUDA(cuEventRecord, (event, earlier.handle));
    card_enter(later.device);
    CUDA(cuStreamWaitEvent, (later.handle, event, 0));
    CUDA(cuEventDestroy_v2, (event));
    card_leave(previous);
}

/* Simulated work takes no time, so there one look is enough. */
static bool finishes_within(stream s, int milliseconds) {
    CUcontext previous = card_enter(s.device);
    CUresult result = driver()->cuStreamQuery(s.handle);
    int looks_left = running()->simulated ? 0 : milliseconds;
    for (; result == CUDA_ERROR_NOT_READY && looks_left > 0; looks_left--) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        result = driver()->cuStreamQuery(s.handle);
    }
    card_leave(previous);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY, "driver error %d", result);
    return result == CUDA_SUCCESS;
}

void stream_finish(stream s) {
    CHECK(finishes_within(s, FINISH_MILLISECONDS), "the stream waits for held work");
}

bool stream_is_held_up(stream s) {
    return !finishes_within(s, HELD_UP_MILLISECONDS);
}

void prepare_gates(void) {
    void *function = dlsym(driver()->library, "cuStreamWaitValue32_v2");
    if (!function)
        test_skip("this driver cannot hold a stream");
    memcpy((void *)&wait_for_value, (const void *)&function, sizeof function);
    gates = card_pinned_memory(GATE_COUNT * sizeof *gates);
}

void open_gates(void) {
    for (uint64_t i = 0; i < min_u64(gates_used, GATE_COUNT); i++)
        gates[i] = 1;
}

static uint64_t wait_at_new_gate(CUstream handle) {
    uint64_t gate = gates_used++;
    CHECK(gate < GATE_COUNT, "too many holds");
    CHECK_EQ(wait_for_value(handle, (uintptr_t)&gates[gate], 1, WAIT_UNTIL_AT_LEAST), CUDA_SUCCESS);
    return gate;
}

ticket hold(stream s) {
    CUcontext previous = card_enter(s.device);
    ticket held = {running()->simulated ? sim()->sluice_sim_hold(s.handle)
                                        : wait_at_new_gate(s.handle)};
    card_leave(previous);
    return held;
}

void go(ticket held) {
    if (running()->simulated)
        sim()->sluice_sim_go(held.number);
    else
        gates[held.number] = 1;
}

void go_all(void) {
    if (running()->simulated)
        sim()->sluice_sim_go_all();
    else
        open_gates();
}
