#include "pool/detour.h"

#include "pool/hit.h"
#include "pool/occupy.h"
#include "pool/region.h"
#include "pool/settle.h"

static const spot_search once_finished = {READY_AFTER_HOST_WAIT, .over_vacated = true};

static bool is_small(const arena *the_arena) {
    return the_arena == &the_arena->owner->arenas[CLASS_SMALL];
}

/* Makes `moved` the same request in another arena, or returns false. A program may count on its
 * allocator to keep small blocks apart from the others, so a stream-owned block that lies among the
 * wrong ones is device-ordered instead. A graph pool could never use that again. */
static bool move_request(const pool *self, const request *wanted, arena *other, request *moved) {
    *moved = *wanted;
    moved->arena = other;
    if (wanted->timeline->is_device_wide && is_small(other) != is_small(wanted->arena)) {
        if (wanted->cannot_wait || other->owner->graph_use)
            return false;
        moved->timeline = self->streams.anywhere;
    }
    return other != wanted->arena;
}

/* A frozen owner's free pages cannot move, so its medium and large blocks use each other's. */
block *detour_hit(pool *self, request *wanted) {
    owner *the_owner = wanted->arena->owner;
    bool is_short = the_owner->detours_left > 0;
    the_owner->detours_left -= is_short;
    if (!is_short && (!owner_is_frozen(the_owner) || is_small(wanted->arena)))
        return NULL;
    for (size_class kind = is_short ? CLASS_SMALL : CLASS_MEDIUM; kind < CLASS_COUNT; kind++) {
        request moved;
        block *taken = move_request(self, wanted, &the_owner->arenas[kind], &moved)
                           ? take_hit(self, &moved)
                           : NULL;
        if (taken) {
            *wanted = moved;
            return taken;
        }
    }
    return NULL;
}

/* On smaller pages a large block may fit where it did not on its own, even with no hole. */
static sluice_status give_addresses_if_it_fits(pool *self, request *moved, failure *why) {
    if (spot_best(self, moved, once_finished).region)
        return SLUICE_OK;
    bool fits = false;
    region *added = NULL;
    TRY(fits_once_finished(self, moved, (spot){0}, &fits, why));
    return fits ? region_add(self, moved, &added, why) : SLUICE_OK;
}

static sluice_status take_tightest_spot(pool *self, request *moved, block **taken, bool *fits,
                                        failure *why) {
    if (!heap_prepare(&moved->arena->heap, moved->timeline->number))
        return FAIL_HOST_MEMORY(why);
    TRY(settle_for(self, moved, SETTLE_ALL, why));
    bool is_fixed =
        is_deterministic(self, moved); /* so the spot is the same however it is reached */
    readiness hardest = moved->cannot_wait || is_fixed ? READY_ON_OWN_STREAM : READY_AFTER_WAIT;
    for (readiness ready = READY_ON_OWN_STREAM; ready <= hardest && !*taken; ready++) {
        spot_search rules = {.hardest = is_fixed ? READY_AFTER_HOST_WAIT : ready};
        TRY(occupy(self, moved, spot_best(self, moved, rules), is_fixed ? READY_FINISHED : ready,
                   taken, why));
    }
    spot place = *taken ? (spot){0} : spot_best(self, moved, once_finished);
    return place.region ? fits_once_finished(self, moved, place, fits, why) : SLUICE_OK;
}

/* It has taken time in the number of free blocks to get here, so a pool with many of those goes
 * straight to the other arenas' holes for a while. */
sluice_status detour_miss(pool *self, request *wanted, block **taken, bool *fits, failure *why) {
    owner *the_owner = wanted->arena->owner;
    for (size_class kind = 0; kind < CLASS_COUNT && !*taken && !*fits; kind++) {
        arena *other = &the_owner->arenas[kind];
        bool is_finer = kind == CLASS_MEDIUM && other->page_size < wanted->arena->page_size;
        request moved;
        if ((!other->regions && !is_finer) || !move_request(self, wanted, other, &moved))
            continue;
        TRY(is_finer ? give_addresses_if_it_fits(self, &moved, why) : SLUICE_OK);
        TRY(take_tightest_spot(self, &moved, taken, fits, why));
        wanted->room = moved.room;
        if (*taken)
            *wanted = moved;
    }
    if (*taken && !self->deterministic)
        the_owner->detours_left = count_free_blocks(self) / STEPS_A_PAGE;
    return SLUICE_OK;
}
