/* The memory that `fixed` or `prealloc` takes ahead of need. On vmm it is spare pages. On plain it
 * is one segment, of which a graph pool, needing regions of its own, borrows parts. */
#ifndef SLUICE_POOL_RESERVATION_H
#define SLUICE_POOL_RESERVATION_H

#include "pool/state.h"

/* Brings `held` up to the reservation, or fails and takes nothing. */
sluice_status take_reservation(pool *self, failure *why);

/* Takes what is owed, if the card has it by now. */
void retake_reservation(pool *self);

static inline bool borrows_its_regions(const pool *self, const arena *home) {
    return self->one_arena && home->kind == ARENA_SEGMENTS && home->owner != self->untagged.home;
}

/* To its own region, a block on loan is cached, but in no cache. */
static inline bool block_is_on_loan(const block *item) {
    return item->state == BLOCK_TAKEN && item->cached && !item->lender;
}

/* Takes finished memory out of the reservation, or gives NULL. */
block *borrow_block(pool *self, uint64_t size);

/* Gives back the borrowed regions that are empty and finished. */
void return_empty_loans(pool *self);

/* Whether a borrowed region is empty, and only pending. */
bool is_loan_coming_back(const pool *self);

#endif
