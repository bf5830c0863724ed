/* The driver under the test, simulated or real, and its devices. */
#ifndef SLUICE_SUPPORT_CARD_H
#define SLUICE_SUPPORT_CARD_H

#include "replay/gpu.h"
#include "sluice_sim.h"
#include "support/check.h"

enum { MAX_DEVICES = 4 };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define DECLARE_CONTROL(result, name, parameters) result(*name) parameters;
typedef struct sim_controls {
    SLUICE_SIM_CONTROLS(DECLARE_CONTROL)
} sim_controls;
#undef DECLARE_CONTROL

/* Loads the simulator if need be, without calling the driver. Fails on a real GPU. */
const sim_controls *sim(void);

const gpu *driver(void);

/* CUDA(cuStreamSynchronize, (handle)) checks that the call succeeds. */
#define CUDA(name, arguments) check_equal(HERE(#name), (uint64_t)driver()->name arguments, 0)

/* Starts the driver, or skips the test if there is no GPU. On the simulator, a host wait lets go
 * the holds that it needs, so that a wait is counted where it would otherwise hang. */
void card_start(void);

/* Makes the device's primary context current, and returns the one that was. */
CUcontext card_enter(int device);
void card_leave(CUcontext previous);
CUcontext current_context(void);
bool card_is_used(int device);

/* Zeroed host memory that every device can address. It is never freed. */
void *card_pinned_memory(size_t size);

/* Queues a count of the words that differ from `expected`, in the current context. */
void card_check_words(int device, const void *words, uint64_t count, uint32_t expected,
                      CUstream handle);

/* How many have differed so far, in work that has finished. */
uint64_t card_wrong_words_so_far(int device);

/* Waits for all work on the used devices, and checks that no word was found to differ. */
void card_finish(void);

#endif
