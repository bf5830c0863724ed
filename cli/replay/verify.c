#include "replay/verify.h"

#include "base/size.h"
#include "replay/count_wrong_words.h"

#include <stdlib.h>

enum { USABLE_MULTIPLE = 512 };

/* What the pass holds in place of the block. */
typedef struct filled_block {
    void *address;
    uint64_t words;
    uint32_t pattern;
    CUstream stream;
} filled_block;

static sluice_status fill_and_keep(const verifier *checker, const filled_block *block,
                                   void **handle, failure *why) {
    TRY(GPU_CALL(checker->card, why, cuMemsetD32Async,
                 ((uintptr_t)block->address, block->pattern, block->words, block->stream)));
    filled_block *kept = malloc(sizeof *kept);
    if (!kept)
        return FAIL_HOST_MEMORY(why);
    *kept = *block;
    *handle = kept;
    return SLUICE_OK;
}

static sluice_status check(const verifier *checker, const filled_block *block, CUstream stream,
                           failure *why) {
    const gpu *card = checker->card;
    if (stream != block->stream) {
        TRY(GPU_CALL(card, why, cuEventRecord, (checker->handover, block->stream)));
        TRY(GPU_CALL(card, why, cuStreamWaitEvent, (stream, checker->handover, 0)));
    }
    return count_wrong_words_launch(card, checker->kernel, (uintptr_t)block->address, block->words,
                                    block->pattern, checker->wrong_words, stream, why);
}

/* An odd factor gives each of 2^32 blocks a different pattern, and stirs all four bytes. */
static uint32_t next_pattern(verifier *checker) {
    return ++checker->blocks_filled * UINT32_C(0x9E3779B1);
}

static int alloc_and_fill(void *context, void **handle, size_t size, sluice_stream stream) {
    verifier *checker = context;
    *handle = NULL;
    filled_block block = {.words = round_up(size, USABLE_MULTIPLE) / sizeof(uint32_t),
                          .pattern = next_pattern(checker),
                          .stream = stream};
    int error = checker->inner.alloc(checker->inner.context, &block.address, size, stream);
    if (error != 0 || size == 0)
        return error;
    error = (int)fill_and_keep(checker, &block, handle, &checker->why);
    if (error != 0)
        checker->inner.free(checker->inner.context, block.address, stream);
    return error;
}

static int check_and_free(void *context, void *handle, sluice_stream stream) {
    verifier *checker = context;
    filled_block *block = handle;
    if (!block)
        return 0;
    int error = (int)check(checker, block, stream, &checker->why);
    if (error == 0)
        error = checker->inner.free(checker->inner.context, block->address, stream);
    if (error == 0) {
        checker->checked_words += block->words;
        free(block);
    }
    return error;
}

pass_allocator verifier_allocator(verifier *checker) {
    return (pass_allocator){alloc_and_fill, check_and_free, checker};
}

static sluice_status clear_count(const verifier *checker, failure *why) {
    TRY(GPU_CALL(checker->card, why, cuMemsetD32Async, (checker->wrong_words, 0, 2, NULL)));
    return GPU_CALL(checker->card, why, cuCtxSynchronize, ());
}

/* Plants wrong words and finds them. It also has the driver load its kernels, which it does lazily,
 * taking memory and perhaps waiting for the GPU. */
static sluice_status test_kernel(const verifier *checker, CUdeviceptr scratch, failure *why) {
    const uint64_t count = USABLE_MULTIPLE / sizeof(uint32_t);
    uint64_t found = 0;
    TRY(clear_count(checker, why));
    TRY(GPU_CALL(checker->card, why, cuMemsetD32Async, (scratch, 1, count, NULL)));
    TRY(count_wrong_words_launch(checker->card, checker->kernel, scratch, count, 2,
                                 checker->wrong_words, NULL, why));
    TRY(verifier_wrong_words(checker, &found, why));
    if (found != count)
        return FAIL(why, SLUICE_DRIVER_ERROR, "the checking kernel miscounts wrong words");
    return clear_count(checker, why);
}

sluice_status verifier_init(verifier *checker, const gpu *card, pass_allocator inner,
                            failure *why) {
    *checker = (verifier){.card = card, .inner = inner};
    TRY(count_wrong_words_load(card, &checker->kernel, why));
    TRY(GPU_CALL(card, why, cuEventCreate, (&checker->handover, CU_EVENT_DISABLE_TIMING)));
    TRY(GPU_CALL(card, why, cuMemAlloc_v2, (&checker->wrong_words, (size_t)2 * USABLE_MULTIPLE)));
    return test_kernel(checker, checker->wrong_words + USABLE_MULTIPLE, why);
}

void verifier_destroy(verifier *checker) {
    if (checker->handover)
        checker->card->cuEventDestroy_v2(checker->handover);
    if (checker->wrong_words)
        checker->card->cuMemFree_v2(checker->wrong_words);
}

sluice_status verifier_wrong_words(const verifier *checker, uint64_t *count, failure *why) {
    const gpu *card = checker->card;
    TRY(GPU_CALL(card, why, cuCtxSynchronize, ()));
    TRY(GPU_CALL(card, why, cuMemcpyDtoHAsync_v2,
                 (count, checker->wrong_words, sizeof *count, NULL)));
    return GPU_CALL(card, why, cuCtxSynchronize, ());
}
