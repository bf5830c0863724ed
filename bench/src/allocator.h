/* An allocator under test. A process opens one, once. */
#ifndef SLUICE_BENCH_ALLOCATOR_H
#define SLUICE_BENCH_ALLOCATOR_H

#include "replay/pass.h"

#ifdef __cplusplus
extern "C" {
#endif

struct gpu;

/* Each call that returns int returns a sluice_status, and last_error then says what went wrong. */
typedef struct allocator {
    pass_allocator calls;
    const char *(*last_error)(void);
    /* Untimed set-up for a stream, which lasts as long as the process. May be NULL. */
    int (*prepare)(sluice_stream stream);
    /* Begins a measurement, for an allocator that takes memory when it is made. `room` is 0, or
     * all the free memory of a card that is known to be tight. May be NULL. */
    int (*start)(uint64_t room);
    /* With no block live, gives all memory back, and says whether it is then as good as new.
     * Sluice needs none, by whichever route it is called. */
    bool (*reset)(void);
    bool is_sluice;
} allocator;

typedef enum sluice_use { USE_ATTACHED, USE_UNATTACHED, USE_OWNED } sluice_use;

sluice_status allocator_open_sluice(allocator *subject, const char *driver, const char *options,
                                    sluice_use use, failure *why);

/* With `is_per_thread`, every call names the per-thread stream in place of its own. */
sluice_status allocator_open_driver_pool(allocator *subject, const struct gpu *card,
                                         bool is_per_thread, bool is_sluice, failure *why);

sluice_status allocator_open_shim(allocator *subject, const char *path, const char *variant,
                                  failure *why);

/* The one export of each shim. It fills `subject` even if it fails. */
int shim_open(allocator *subject, const char *variant);

/* Turns what a call of `subject` returned into a status and a message. */
static inline sluice_status allocator_check(const allocator *subject, int result, failure *why) {
    if (result == SLUICE_OK)
        return SLUICE_OK;
    return FAIL(why, (sluice_status)result, "%s", subject->last_error());
}

#ifdef __cplusplus
}
#endif

#endif
