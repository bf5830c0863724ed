#include "pool/shortage.h"

#include "pool/explain.h"
#include "pool/region.h"
#include "pool/reservation.h"
#include "pool/settle.h"
#include "pool/spot.h"
#include "pool/trim.h"

#include <stdlib.h>

static placement placement_of(const pool *self, const request *wanted) {
    const arena *home = wanted->arena;
    placement place = {.arena = home,
                       .gap = request_padded_size(wanted),
                       .fresh = region_least_segment(self, wanted),
                       .unit = self->pages.card.granularity,
                       .padding = wanted->alignment - BLOCK_ALIGNMENT};
    if (home->kind == ARENA_SEGMENTS && arena_for(home->owner, 1) != home)
        place.smallest = SMALLEST_LARGE_BLOCK;
    if (home->kind == ARENA_PAGED) {
        place.unit = home->page_size;
        place.fresh = round_up(wanted->size + excess(wanted->alignment, place.unit), place.unit);
    } else if (home->kind != ARENA_SEGMENTS) {
        place.arena = NULL;
    } else if (borrows_its_regions(self, home)) {
        place.arena = &self->untagged.home->large;
        place.gap = place.fresh;
    }
    return place;
}

/* The sum that fits_once_finished weighs. */
static sluice_status count_needed(pool *self, const request *wanted, shortage *found,
                                  failure *why) {
    TRY(count_staying(self, NULL, 0, 0, &found->staying, why));
    found->needed = found->staying + found->place.fresh;
    if (found->place.arena != wanted->arena || wanted->requested > self->pages.card.total)
        return SLUICE_OK;
    spot best = spot_best(self, wanted, (spot_search){READY_AFTER_HOST_WAIT, .over_vacated = true});
    if (!best.region)
        return SLUICE_OK;
    uint64_t with_spot = 0;
    TRY(count_staying(self, best.region, best.start, best.end, &with_spot, why));
    if (region_has_pages(best.region))
        found->needed = with_spot + page_table_missing(&best.region->table, best.start, best.end) *
                                        found->place.unit;
    else
        found->needed = min_u64(found->needed, with_spot);
    return SLUICE_OK;
}

static sluice_status take_stock(pool *self, request wanted, shortage *found, failure *why) {
    const budget *means = &self->pages.budget;
    if (wanted.requested > self->pages.card.total) /* sums of such a size may overflow */
        wanted.size = self->pages.card.total + BLOCK_ALIGNMENT;
    *found = (shortage){.pool = self,
                        .requested = wanted.requested,
                        .account = wanted.account->number,
                        .generation = atomic_load(&wanted.account->generation),
                        .tag_in_use = atomic_load(&wanted.account->in_use),
                        .tag_limit = atomic_load(&wanted.account->limit),
                        .has_addresses = !why->lacks_addresses,
                        .is_shared_beside_reservation =
                            self->one_arena && wanted.arena->owner == self->shared,
                        .limit = means->limit,
                        .held = means->held,
                        .place = placement_of(self, &wanted)};
    drain_caches(self, false);
    TRY(card_free_memory(&found->card_free, why));
    found->attainable = found->held + excess(found->card_free, wanted.card_overstates);
    TRY(count_needed(self, &wanted, found, why));
    return read_ranges(self, &found->layout, why);
}

static void count_failure(pool *self, account *payer) {
    self->failures++;
    payer->failures++;
}

void attach_shortage(pool *self, const request *wanted, failure *why) {
    shortage *found = wanted->arena && wanted->timeline ? calloc(1, sizeof *found) : NULL;
    failure trouble = {.lacks_addresses = why->lacks_addresses};
    if (found && take_stock(self, *wanted, found, &trouble) == SLUICE_OK) {
        why->shortage = found;
        return;
    }
    shortage_destroy(found);
    count_failure(self, wanted->account);
}

void shortage_destroy(shortage *self) {
    if (self)
        range_list_discard(&self->layout);
    free(self);
}

void shortage_count_failure(const shortage *self) {
    pool *home = self->pool;
    lock_acquire(&home->lock);
    account *payer = home->accounts[self->account];
    bool is_forgotten = atomic_load(&payer->generation) != self->generation;
    count_failure(home, is_forgotten ? &home->untagged : payer);
    lock_release(&home->lock);
}
