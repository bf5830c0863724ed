#include "doctor/probe.h"

#include "base/clock.h"
#include "replay/child.h"
#include "replay/library.h"
#include "replay/measure.h"
#include "replay/verify.h"

#include <inttypes.h>

/* Blocks are under 4 MiB, so all that can be live fit the trial's limit. */
enum { STREAMS = 2, SLOTS = 24, LARGEST_SIZE_BITS = 22, CALLS_PER_ROUND = 256 };

#define DURATION_NS SECOND

typedef struct exercise {
    gpu card;
    verifier checker;
    CUstream streams[STREAMS];
    void *blocks[SLOTS];
    uint64_t seed;
} exercise;

static uint32_t next_random(exercise *self) {
    self->seed = (self->seed * UINT64_C(6364136223846793005)) + 1;
    return (uint32_t)(self->seed >> 32);
}

static sluice_status toggle(exercise *self, size_t slot, failure *why) {
    const pass_allocator checked = verifier_allocator(&self->checker);
    CUstream stream = self->streams[next_random(self) % STREAMS];
    void **block = &self->blocks[slot];
    int error = 0;
    if (*block) {
        error = checked.free(checked.context, *block, stream);
        *block = NULL;
    } else {
        const unsigned bits = LARGEST_SIZE_BITS - (4 * (next_random(self) % 3));
        error =
            checked.alloc(checked.context, block, 1 + (next_random(self) >> (32 - bits)), stream);
    }
    if (self->checker.why.status != SLUICE_OK)
        return FAIL(why, self->checker.why.status, "%s", self->checker.why.message);
    return from_sluice((sluice_status)error, why);
}

/* The wait after each round keeps the GPU from falling seconds behind. */
static sluice_status run_rounds(exercise *self, failure *why) {
    const uint64_t end = clock_now() + DURATION_NS;
    do {
        for (size_t i = 0; i < CALLS_PER_ROUND; i++)
            TRY(toggle(self, next_random(self) % SLOTS, why));
        TRY(GPU_CALL(&self->card, why, cuCtxSynchronize, ()));
    } while (clock_now() < end);
    for (size_t slot = 0; slot < SLOTS; slot++) {
        if (self->blocks[slot])
            TRY(toggle(self, slot, why));
    }
    return SLUICE_OK;
}

static sluice_status judge(const exercise *self, self_test *counts, failure *why) {
    uint64_t wrong_words = 0;
    sluice_stats stats = {.size = sizeof stats};
    TRY(verifier_wrong_words(&self->checker, &wrong_words, why));
    TRY(from_sluice(sluice_trim(0, 0, SLUICE_WAIT, NULL), why));
    TRY(from_sluice(sluice_get_stats(0, &stats), why));
    *counts = (self_test){stats.allocations, self->checker.checked_words * sizeof(uint32_t),
                          stats.pages_moved};
    if (wrong_words > 0)
        return FAIL(why, SLUICE_CORRUPTION, "%" PRIu64 " words were overwritten", wrong_words);
    if (stats.held > 0)
        return FAIL(why, SLUICE_DRIVER_ERROR, "%s did not go back to the driver",
                    size_text(stats.held).text);
    return SLUICE_OK;
}

/* Its process ends with it, so it cleans nothing up. One stream is attached, and one is not. */
static sluice_status run(const void *driver, void *counts, failure *why) {
    exercise self = {0};
    TRY(probe_prepare("auto", why));
    TRY(gpu_open(&self.card, driver, why));
    TRY(gpu_create_streams(&self.card, self.streams, STREAMS, why));
    TRY(from_sluice(sluice_attach_stream(0, self.streams[0]), why));
    TRY(verifier_init(&self.checker, &self.card, sluice_on_device_0, why));
    TRY(run_rounds(&self, why));
    return judge(&self, counts, why);
}

sluice_status probe_self_test(const char *driver, self_test *counts, failure *why) {
    return run_in_child(run, driver, counts, sizeof *counts, why);
}
