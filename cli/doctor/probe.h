/* Trials of the driver and of Sluice. Each runs in a process of its own, so that one which crashes
 * or hangs is a finding, and so its answer holds no pointers. */
#ifndef SLUICE_DOCTOR_PROBE_H
#define SLUICE_DOCTOR_PROBE_H

#include "base/settings.h"
#include "replay/gpu.h"

enum { BACKEND_COUNT = 2 };

extern const char *const backend_names[BACKEND_COUNT];

typedef struct card_facts {
    char name[GPU_NAME_SIZE];
    uint64_t total_bytes;
} card_facts;

typedef struct driver_facts {
    bool is_loaded;
    bool is_simulated;
    int version;    /* as cuDriverGetVersion gives it, or 0 */
    CUresult start; /* what cuInit said */
    int card_count;
    card_facts cards[SETTINGS_MAX_DEVICES];
} driver_facts;

/* It fails unless there is a GPU, and fills in what it learned even then. */
sluice_status probe_driver(const char *driver, driver_facts *facts, failure *why);

/* On each card: allocates from the back end, fills the block and reads it back. */
typedef struct backend_trial {
    failure on_card[SETTINGS_MAX_DEVICES]; /* SLUICE_OK where it works */
} backend_trial;

void probe_backend(const char *driver, int card_count, const char *backend, backend_trial *trial);

typedef struct self_test {
    uint64_t allocations, checked_bytes, pages_moved;
} self_test;

/* A second of random allocations on device 0, on two streams, with every word checked. */
sluice_status probe_self_test(const char *driver, self_test *counts, failure *why);

/* For a trial's process: bounds its time, and sets aside the user's settings that would take much
 * memory or leave files. */
sluice_status probe_prepare(const char *backend, failure *why);

#endif
