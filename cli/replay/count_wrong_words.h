/* A kernel that counts the 32-bit words of a range that differ from the expected one:
 *
 *     count_wrong_words(const uint32_t *words, uint64_t count, uint32_t expected, uint64_t *wrong)
 *
 * It adds to *wrong atomically. The simulated driver knows it by name. */
#ifndef SLUICE_REPLAY_COUNT_WRONG_WORDS_H
#define SLUICE_REPLAY_COUNT_WRONG_WORDS_H

#include "replay/gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Has the driver compile the kernel for the current context. It stays loaded. */
sluice_status count_wrong_words_load(const gpu *card, CUfunction *kernel, failure *why);

/* Queues the kernel on `stream`. `wrong` is device memory or pinned host memory. */
sluice_status count_wrong_words_launch(const gpu *card, CUfunction kernel, CUdeviceptr words,
                                       uint64_t count, uint32_t expected, CUdeviceptr wrong,
                                       CUstream stream, failure *why);

#ifdef __cplusplus
}
#endif

#endif
