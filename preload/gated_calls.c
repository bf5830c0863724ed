#include "gated_calls.h"

#include "base/text.h"
#include "gate.h"
#include "sampling.h"

#include <stdatomic.h>
#include <string.h>

/* By the start of their names. They neither queue work nor look at an address. The waits are among
 * them, as they would keep the gate from closing. */
static const char *const harmless[] = {"cuCtxGet",
                                       "cuCtxPop",
                                       "cuCtxPush",
                                       "cuCtxSetCurrent",
                                       "cuCtxSynchronize",
                                       "cuDeviceGet",
                                       "cuDevicePrimaryCtxGet",
                                       "cuDriverGet",
                                       "cuEventElapsed",
                                       "cuEventQuery",
                                       "cuEventSynchronize",
                                       "cuFuncGet",
                                       "cuGet",
                                       "cuKernelGet",
                                       "cuOccupancy",
                                       "cuStreamGet",
                                       "cuStreamIsCapturing",
                                       "cuStreamQuery",
                                       "cuStreamSynchronize",
                                       "cuThreadExchange"};

bool gated_call_is_wanted(const char *name) {
    if (!is_named_like_a_driver_call(name) || !gate_exists())
        return false;
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (starts_with(name, harmless[i]))
            return false;
    return true;
}

/* Their parameters are not known. Integers and pointers come in registers and then on the stack, so
 * this many words pass on any call, and the extra ones do no harm. */
#define WORDS(X)                                                                                   \
    X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13), X(14), \
        X(15), X(16), X(17)
#define PARAMETER(n) uintptr_t word##n
#define ARGUMENT(n) word##n
typedef CUresult any_call(WORDS(PARAMETER));

enum { MOST_CALLS = 1024 };

typedef struct gated_call {
    _Atomic(void *) function; /* or NULL, for a free place */
    _Atomic call_kind kind;
    atomic_bool is_per_thread;
} gated_call;

static gated_call calls[MOST_CALLS];
static _Thread_local const gated_call *entered;
static _Atomic uint64_t launches;

uint64_t sluice_preload_gated_launches(void) {
    return atomic_load(&launches);
}

__attribute__((noinline)) static CUresult pass(WORDS(PARAMETER)) {
    const gated_call *call = entered;
    call_kind kind = atomic_load_explicit(&call->kind, memory_order_relaxed);
    if (kind == COPIES_OR_FILLS || kind >= LAUNCHES_A_KERNEL)
        gate_await_turn();
    INSIDE_GATE();
    if (kind == MAKES_A_CONTEXT) /* a form that has no stand-in */
        gate_distrust(GATE_MISSES_A_CONTEXT);
    const uintptr_t arguments[] = {WORDS(ARGUMENT)};
    struct timing *begun = sample_before_call(kind, atomic_load(&call->is_per_thread), arguments);
    CUresult result = ((any_call *)atomic_load(&call->function))(WORDS(ARGUMENT));
    if (kind >= LAUNCHES_A_KERNEL)
        atomic_fetch_add_explicit(&launches, 1, memory_order_relaxed);
    sample_after_call(kind, arguments, begun, result == CUDA_SUCCESS);
    return result;
}

/* Each call needs an address of its own. These are numbered in octal. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define LOW_32(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3)
#define HIGH_32(X, n) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define OF_64(X, n) LOW_32(X, n) HIGH_32(X, n)
#define LOW_256(X, n) OF_64(X, n##0) OF_64(X, n##1) OF_64(X, n##2) OF_64(X, n##3)
#define HIGH_256(X, n) OF_64(X, n##4) OF_64(X, n##5) OF_64(X, n##6) OF_64(X, n##7)
#define ALL(X) LOW_256(X, 00) HIGH_256(X, 00) LOW_256(X, 01) HIGH_256(X, 01)
#define DEFINE_DOOR(n)                                                                             \
    static CUresult door_##n(WORDS(PARAMETER)) {                                                   \
        entered = &calls[n];                                                                       \
        return pass(WORDS(ARGUMENT));                                                              \
    }
#define LIST_DOOR(n) door_##n,

ALL(DEFINE_DOOR)
static any_call *const doors[MOST_CALLS] = {ALL(LIST_DOOR)};

/* With no lock: a caller may be a constructor, which holds the loader's. */
void *gated_call_for(const char *name, void *function) {
    if (!function || !gated_call_is_wanted(name))
        return function;
    for (size_t i = 0; i < MOST_CALLS; i++) {
        void *there = NULL;
        if (function == (void *)doors[i])
            return function;
        if (atomic_compare_exchange_strong(&calls[i].function, &there, function) ||
            there == function) {
            atomic_store(&calls[i].is_per_thread, strstr(name, "_ptsz") != NULL);
            atomic_store(&calls[i].kind, kind_of_call(name));
            return (void *)doors[i];
        }
    }
    gate_distrust("a driver with too many calls");
    return function;
}
