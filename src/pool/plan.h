/* Deciding where a spot's missing pages come from. Nothing here changes a page or a block. */
#ifndef SLUICE_POOL_PLAN_H
#define SLUICE_POOL_PLAN_H

#include "pool/spot.h"

/* Starts all zero. */
typedef struct plan {
    bool feasible;
    ARRAY(filling) fillings; /* one for each missing page, by address; the moved ones come first */
    size_t moves;
    ARRAY(slot_ref) releases;        /* pages of another size, which make room for the new ones */
    stamp_set *work;                 /* on the spot and on the moved pages, or NULL */
    uint64_t card_free, spare_bytes; /* as it was planned with */
} plan;

/* What the plan needs the card to give. */
static inline uint64_t plan_new_bytes(const plan *self, const request *wanted) {
    return excess((self->fillings.count - self->moves) * wanted->arena->page_size,
                  self->spare_bytes);
}

/* `hardest` is the least ready that a moved page may be. */
sluice_status plan_pages(pool *self, request *wanted, const spot *place, readiness hardest,
                         plan *made, failure *why);

void plan_discard(plan *self);

/* Whether the request would fit at `place` once all pending work had finished. With no spot,
 * whether a new segment would. */
sluice_status fits_once_finished(pool *self, request *wanted, const spot *place, bool *fits,
                                 failure *why);

/* What the budget is content to hold with this request served. */
uint64_t target_with(pool *self, const request *wanted);

/* Adds the work on [start, end), which begins in or above `item` and has nothing live on it. False
 * if host memory ran out. */
bool add_work_on(const pool *self, const block *item, uint64_t start, uint64_t end,
                 stamp_set **work);

#endif
