#include "ballast.h"

#include "base/size.h"

#define DRIVER_PAGE (2 * MIB)
#define LARGEST_PIECE (4 * GIB)

static sluice_status shrink(ballast *load, const gpu *card, uint64_t wanted, uint64_t *left,
                            failure *why) {
    while (*left < wanted) {
        if (load->count == 0)
            return FAIL(why, SLUICE_OUT_OF_MEMORY, "the trial needs %s free, and the card has %s",
                        size_text(wanted).text, size_text(*left).text);
        TRY(GPU_CALL(card, why, cuMemFree_v2, (load->pieces[--load->count])));
        TRY(gpu_free_memory(card, left, why));
    }
    return SLUICE_OK;
}

static sluice_status grow(ballast *load, const gpu *card, uint64_t wanted, uint64_t *left,
                          failure *why) {
    while (excess(*left, wanted) >= DRIVER_PAGE) {
        if (load->count == BALLAST_MAX_PIECES)
            return FAIL(why, SLUICE_UNSUPPORTED, "the ballast has too many pieces");
        uint64_t size = min_u64((*left - wanted) / DRIVER_PAGE * DRIVER_PAGE, LARGEST_PIECE);
        TRY(GPU_CALL(card, why, cuMemAlloc_v2, (&load->pieces[load->count], size)));
        load->count++;
        TRY(gpu_free_memory(card, left, why));
    }
    return SLUICE_OK;
}

sluice_status ballast_leave(ballast *load, const gpu *card, uint64_t wanted, uint64_t *left,
                            failure *why) {
    TRY(gpu_free_memory(card, left, why));
    TRY(shrink(load, card, wanted, left, why));
    return grow(load, card, wanted, left, why);
}

sluice_status ballast_drop(ballast *load, const gpu *card, failure *why) {
    while (load->count > 0)
        TRY(GPU_CALL(card, why, cuMemFree_v2, (load->pieces[--load->count])));
    return SLUICE_OK;
}
