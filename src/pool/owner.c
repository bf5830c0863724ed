#include "pool/owner.h"

#include "base/text.h"
#include "pool/survey.h"

#include <stdlib.h>

/* There may be hundreds of owners, so most start with few addresses. The first few tags are usually
 * the frameworks', which hold nearly everything, and pack best in one region. */
#define FIRST_SMALL_REGION (256 * MIB)
#define FIRST_LARGE_REGION (4 * GIB)
#define ROOMY_SMALL_REGION (16 * GIB)

enum { ROOMY_ACCOUNTS = 4 };

static bool init_arena(owner *the_owner, arena *added, uint64_t page_size, uint64_t region_size) {
    pool *self = the_owner->pool;
    added->backing = pool_has_vmm(self) ? BACKING_PAGES : BACKING_MEM_ALLOC;
    if (self->one_arena && self->owners)
        added->backing = BACKING_LOAN;
    added->page_size = page_size;
    added->region_size = min_u64(region_size, self->largest_region);
    added->owner = the_owner;
    added->heap.keep_epochs_apart = self->host_waiters > 0;
    return heap_init(&added->heap, &self->store);
}

static void free_owner(owner *gone) {
    heap_destroy(&gone->small.heap);
    heap_destroy(&gone->large.heap);
    free(gone->graph_use);
    free((void *)gone->freeze.lanes.items);
    stamp_set_release(gone->freeze.eager_work);
    free(gone);
}

owner *owner_create(pool *self, account *counted_under) {
    owner *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->pool = self;
    made->smallest_large = self->one_arena ? 0 : SMALLEST_LARGE_BLOCK;
    bool is_roomy = counted_under->number < ROOMY_ACCOUNTS && !counted_under->owners;
    if (!init_arena(made, &made->small, self->small_page,
                    is_roomy ? ROOMY_SMALL_REGION : FIRST_SMALL_REGION) ||
        !init_arena(made, &made->large, self->large_page,
                    is_roomy ? self->largest_region : FIRST_LARGE_REGION)) {
        free_owner(made);
        return NULL;
    }
    made->account = counted_under;
    counted_under->owners++;
    made->next = self->owners;
    self->owners = made;
    made->large.next = &made->small;
    made->small.next = self->arenas;
    self->arenas = &made->large;
    return made;
}

/* Large pages were sized at first use. If a neighbour or a lower limit has since left a quarter of
 * the room or less, they would trap too much, so all new blocks go on small pages until half of it
 * is back. */
bool owner_adapt_to_capacity(const pool *self, owner *the_owner, uint64_t capacity) {
    if (!capacity || the_owner->small.backing != BACKING_PAGES || !the_owner->small.is_cached ||
        self->deterministic || self->large_page < 8 * self->small_page)
        return false;
    uint64_t before = the_owner->smallest_large;
    if (capacity < self->large_page * PAGES_PER_CARD / 4)
        the_owner->smallest_large = UINT64_MAX;
    else if (capacity >= self->large_page * PAGES_PER_CARD / 2)
        the_owner->smallest_large = SMALLEST_LARGE_BLOCK;
    return the_owner->smallest_large != before;
}

const block *owner_next_block(const owner *the_owner, const block *previous) {
    const pool *self = the_owner->pool;
    const region *each = previous ? region_of(self, previous) : NULL;
    const block *next = previous ? block_above(&self->store, previous) : NULL;
    while (!next && (each = next_region(self, each)))
        next = owner_of(each) == the_owner ? each->lowest : NULL;
    return next;
}

void owner_destroy(pool *self, owner *empty) {
    CHECK(!owner_has_regions(empty));
    owner **link = &self->owners;
    arena **arena_link = &self->arenas;
    while (*link != empty) {
        arena_link = &(*link)->small.next;
        link = &(*link)->next;
    }
    *link = empty->next;
    *arena_link = empty->small.next;
    empty->account->owners--;
    if (empty->account->owner == empty)
        empty->account->owner = NULL;
    free_owner(empty);
}

void owner_end_pause(pool *self, owner *paused) {
    for (region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (owner_of(each) == paused) {
            free(each->saved);
            each->saved = NULL;
        }
    }
    for (host_chunk *chunk = self->host_chunks; chunk; chunk = chunk->next) {
        if (chunk->user == paused)
            chunk->user = NULL;
    }
    paused->paused = paused->saved = paused->contents_lost = false;
}

sluice_status refuse_if_paused(const account *payer, failure *why) {
    if (LIKELY(!payer->paused))
        return SLUICE_OK;
    if (!payer->number)
        return FAIL(why, SLUICE_INVALID_STATE, "cannot allocate while paused; call sluice_resume");
    return FAIL(why, SLUICE_INVALID_STATE,
                "cannot allocate under tag %s while it is paused; call sluice_resume",
                text_quote(payer->name).text);
}

void account_end_pause(pool *self, account *paused) {
    bool was_the_last = paused->paused;
    paused->paused = false;
    for (unsigned number = 0; was_the_last && number < self->account_count; number++)
        was_the_last = !self->accounts[number]->paused;
    self->reservation_is_owed |= was_the_last && self->tier.policy.reserved;
}

static bool is_done_with(const account *payer) {
    return payer->ended && !(payer->paused && payer->paused_after_end) &&
           atomic_load(&payer->in_use) == 0;
}

static void forget_tag(pool *self, account *empty) {
    atomic_fetch_add(&empty->generation, 1);
    atomic_store(&empty->peak, 0);
    atomic_store(&empty->allocations, 0);
    atomic_store(&empty->largest, 0);
    atomic_store(&empty->limit, 0);
    empty->failures = 0;
    account_end_pause(self, empty);
    empty->ended = false;
    empty->name[0] = '\0';
}

bool owner_has_needed_block(const pool *self, const owner *the_owner) {
    for (const block *item = NULL; (item = owner_next_block(the_owner, item));) {
        if (block_is_needed(self, item))
            return true;
    }
    return false;
}

void collect_ended_owners(pool *self) {
    if (self->in_transition)
        return; /* it keeps pointers to them while it waits */
    for (owner *each = self->owners, *next; each; each = next) {
        next = each->next;
        if (each->paused && each->ended && is_done_with(each->account) &&
            !owner_has_needed_block(self, each))
            owner_end_pause(self, each); /* there is nothing left to resume */
        if (each->ended && !owner_has_regions(each) && !each->users && !owner_is_frozen(each))
            owner_destroy(self, each);
    }
    for (unsigned number = 1; number < self->account_count; number++) {
        account *each = self->accounts[number];
        if (is_done_with(each) && !each->owners && !each->users)
            forget_tag(self, each);
    }
}
