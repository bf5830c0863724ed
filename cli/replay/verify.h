/* An allocator that stands in front of another, fills each block with a pattern of its own, and
 * checks all of it before its free. Both are queued on the block's stream and the host never waits,
 * so that a block handed out too early is really overwritten. */
#ifndef SLUICE_REPLAY_VERIFY_H
#define SLUICE_REPLAY_VERIFY_H

#include "replay/gpu.h"
#include "replay/pass.h"

typedef struct verifier {
    const gpu *card;
    pass_allocator inner;
    CUfunction kernel;
    CUevent handover;        /* orders a block's filling stream ahead of its freeing one */
    CUdeviceptr wrong_words; /* a uint64_t, taken from the driver and not from `inner` */
    uint64_t checked_words;
    uint32_t blocks_filled;
    failure why; /* of its own last failure; the status is SLUICE_OK if there was none */
} verifier;

/* Also makes the driver take its memory for kernels. Call verifier_destroy even if it fails. */
sluice_status verifier_init(verifier *checker, const gpu *card, pass_allocator inner, failure *why);
void verifier_destroy(verifier *checker);

pass_allocator verifier_allocator(verifier *checker);

/* Waits for the queued checks. */
sluice_status verifier_wrong_words(const verifier *checker, uint64_t *count, failure *why);

#endif
