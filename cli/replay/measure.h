/* A trace's passes through Sluice, on device 0, with every stream attached. */
#ifndef SLUICE_REPLAY_MEASURE_H
#define SLUICE_REPLAY_MEASURE_H

#include "replay/gpu.h"
#include "replay/pass.h"

/* Looks at the first pass as it goes. */
typedef struct observer {
    const size_t *stops; /* numbers of events done, in order */
    size_t stop_count;
    sluice_status (*look)(void *context, size_t stop, failure *why);
    void *context;
} observer;

typedef struct measure_plan {
    const trace *recorded;
    const char *driver; /* the one that Sluice is configured with */
    bool verify;        /* the first pass */
    bool warm_passes;
    observer watcher; /* or zeros */
} measure_plan;

/* An allocation that did not fit. */
typedef struct shortfall {
    uint32_t line; /* 0 if there was none */
    failure why;
} shortfall;

/* It holds no pointers, so that a child process can hand it back. */
typedef struct measurement {
    char card_name[GPU_NAME_SIZE];
    uint64_t card_bytes;
    bool simulated;
    char backend[16];

    /* The first pass. */
    shortfall shortfall;
    sluice_stats stats;        /* at its end */
    uint64_t free_memory_fall; /* over it, as the driver counts */
    uint64_t first_pass_ns;
    uint64_t checked_words;
    uint64_t wrong_words;

    /* The later ones that finished; the figures are 0 if none did. */
    size_t warm_passes;
    shortfall warm_shortfall;
    uint64_t warm_pass_ns;      /* the median */
    uint64_t warm_driver_calls; /* in a pass; the median */
    sluice_stats final_stats;
} measurement;

extern const pass_allocator sluice_on_device_0;

/* Once in a process. Running out of device memory is a result, not a failure. */
sluice_status measure(const measure_plan *plan, measurement *result, failure *why);

#endif
