/* Runs tests in child processes, on the driver that the command line names. */
#ifndef SIM_TESTS_HARNESS_H
#define SIM_TESTS_HARNESS_H

#include "driver/cuda_abi.h"
#include "sluice_sim.h"

#include <pthread.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define TIB ((size_t)1 << 40)
#define PAGE (2 * MIB)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators
#define CALL_MEMBER(name, parameters) CUresult(*name) parameters;
#define CONTROL_MEMBER(result, name, parameters) result(*name) parameters;
// NOLINTEND(bugprone-macro-parentheses)

/* The controls are NULL on a real driver. */
extern struct Driver {
    CUDA_ALL_CALLS(CALL_MEMBER)
    SLUICE_SIM_CONTROLS(CONTROL_MEMBER)
} cu;

typedef struct Test {
    const char *name;
    void (*run)(void);
    void (*prepare)(void); /* Runs first, if it is set. */
    const char *setup;     /* $SLUICE_SIM; NULL for two cards of 64 MiB. */
    const char *aborts;    /* It must abort, having printed this. */
    const char *prints;    /* It must pass, having printed this. */
    bool cold;             /* It starts before cuInit, not with device 0 current. */
    bool shared; /* It may run in the process of a shared test before it: contexts are slow. */
} Test;

#define TEST(function) .name = #function, .run = (function)
#define SHARED(function) TEST(function), .setup = "memory=4GiB", .shared = true
#define TEST_MAIN(tests)                                                                           \
    int main(int argc, char **argv) {                                                              \
        return run_tests(tests, sizeof(tests) / sizeof *(tests), argc, argv);                      \
    }

/* Fills `cu` by dlsym, as run_tests does. False if the library cannot be loaded. */
bool load_driver(const char *path);

/* Takes DRIVER [TEST]. Returns 77 if the driver is a real one and has no GPU. */
int run_tests(const Test *tests, size_t count, int argc, char **argv);

/* A failed check prints its values and the test goes on, so one run shows every difference. */
#define EQUAL(actual, expected)                                                                    \
    expect_equal((uint64_t)(actual), (uint64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK(condition) expect_equal((condition) != 0, 1, #condition, __FILE__, __LINE__)
#define OK(call) expect_equal((uint64_t)(call), CUDA_SUCCESS, #call, __FILE__, __LINE__)
#define BELOW(low, high)                                                                           \
    expect_below((uint64_t)(low), (uint64_t)(high), #low " < " #high, __FILE__, __LINE__)

void expect_below(uint64_t low, uint64_t high, const char *text, const char *file, int line);
void expect_equal(uint64_t actual, uint64_t expected, const char *text, const char *file, int line);

/* Shorthands that must succeed. Memory is on device 0. */
CUcontext use_device(int device);
CUstream new_stream(void); /* Non-blocking. */
CUstream new_blocking_stream(void);
CUevent new_event(void);
CUevent recorded_on(CUstream stream);
void order(CUstream signaller, CUstream waiter);
CUmemAllocationProp properties(void);
CUmemGenericAllocationHandle new_handle(size_t size);
CUmemGenericAllocationHandle new_exportable_handle(size_t size);
CUdeviceptr reserve(size_t size);
void allow(CUdeviceptr address, size_t size);
CUdeviceptr map_anywhere(CUmemGenericAllocationHandle handle, size_t size);
CUdeviceptr new_pages(size_t count); /* A handle for each, already released. */
CUdeviceptr new_segment(size_t size);
CUmemoryPool default_pool(int device);
CUmemPoolProps pool_properties(void);
CUmemoryPool new_pool(CUmemPoolProps wanted);
uint64_t pool_figure(CUmemoryPool pool, int attribute);
CUdeviceptr new_block(size_t size, CUstream stream); /* From the current pool. */
CUdeviceptr new_block_from(CUmemoryPool pool, size_t size, CUstream stream);
CUcontext current_context(void);
CUcontext new_context(void); /* Not a primary one. It becomes current. */
void fill(CUdeviceptr address, size_t size, uint32_t word, CUstream stream);
uint32_t read_word(CUdeviceptr address, CUstream stream); /* Waits for the stream. */
void *new_pinned(size_t size);
void load_kernels(void); /* Where count_wrong would load them too late: in a capture. */
CUresult count_wrong(CUdeviceptr words, uint64_t count, uint32_t expected, CUdeviceptr wrong,
                     CUstream stream);
CUstream capturing(int mode);
CUgraph end_capture(CUstream stream);
CUgraphExec instantiate(CUgraph graph);
/* Ties a new user object, with no other reference, to the graph that is being captured. */
void tie_to_capture(CUstream stream, CUhostFn destructor, void *data);
void count_call(void *counter); /* A destructor, for an atomic_int. */

/* A hold on any driver. On a real one it is a kernel, which gives up after five seconds. */
typedef struct Gate {
    uint64_t ticket;
    volatile uint32_t *flag;
    CUevent passed;
} Gate;

Gate close_gate(CUstream stream);
void open_gate(const Gate *gate);
/* Opens it soon, for a call that should wait for it. The caller joins the thread. */
pthread_t open_on_another_thread(Gate *gate);
#define STILL_CLOSED(gate) EQUAL(cu.cuEventQuery((gate).passed), CUDA_ERROR_NOT_READY)

void sleep_ms(unsigned milliseconds);
/* Returns the wait status of a child that runs this and ends. */
int in_child(void (*run)(void));
size_t free_memory(void);
void on_another_thread(void *(*run)(void *), void *argument);
uint64_t random_below(uint64_t *state, uint64_t bound);

#endif
