#include "pool/explain.h"

#include "base/text.h"
#include "pool/stats.h"

#include <inttypes.h>
#include <stdio.h>

sluice_status explain_larger_than_card(const pool *self, uint64_t size, failure *why) {
    return FAIL(why, SLUICE_OUT_OF_MEMORY,
                "out of memory on device %d: the request for %s is larger than the card (%s)",
                self->pages.card.ordinal, size_text(size).text,
                size_text(self->pages.card.total).text);
}

sluice_status explain_tag_limit(const pool *self, const request *wanted, failure *why) {
    const account *payer = wanted->account;
    return FAIL(why, SLUICE_OUT_OF_MEMORY,
                "out of memory on device %d: cannot allocate %s, because tag %s has %s in use, and "
                "a limit of %s",
                self->pages.card.ordinal, size_text(wanted->requested).text,
                text_quote(payer->name).text, size_text(atomic_load(&payer->in_use)).text,
                size_text(atomic_load(&payer->limit)).text);
}

sluice_status refuse_if_paused(const request *wanted, failure *why) {
    const account *payer = wanted->account;
    if (LIKELY(!payer->paused))
        return SLUICE_OK;
    if (!payer->number)
        return FAIL(why, SLUICE_INVALID_STATE, "cannot allocate while paused; call sluice_resume");
    return FAIL(why, SLUICE_INVALID_STATE,
                "cannot allocate under tag %s while it is paused; call sluice_resume",
                text_quote(payer->name).text);
}

static bool keeps_memory_for_graphs(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->graphs.alive)
            return true;
    }
    return false;
}

static const char *cause_of(const pool *self, const request *wanted, const sluice_stats *now,
                            uint64_t card_free) {
    uint64_t limit = self->pages.budget.limit;
    uint64_t available = now->held + excess(card_free, wanted->card_overstates);
    uint64_t needed = now->in_use - now->paused + wanted->size;
    if (needed > limit)
        return "it and the live blocks would pass the limit";
    if (needed > self->pages.card.total)
        return "it and the live blocks would not fit on the card";
    if (needed > available)
        return "memory held outside Sluice leaves too little of the card";
    if (wanted->arena->owner == self->shared && self->one_arena)
        return "a shared block needs a segment of its own, and the reserved one leaves no room; "
               "set "
               "policy=dynamic, with prealloc below the limit";
    if (!pool_has_vmm(self) && !keeps_memory_for_graphs(self))
        return "free bytes are trapped beside live blocks, and the plain back end cannot move them";
    if (pool_has_vmm(self) && needed + now->trapped > min_u64(limit, available))
        return "free bytes are trapped on pages that also hold live blocks";
    if (keeps_memory_for_graphs(self))
        return "free memory is kept for CUDA graphs that are still alive";
    return limit < available ? "the whole pages that it needs would pass the limit"
                             : "the card has too little free for the whole pages that it needs";
}

sluice_status explain_out_of_memory(pool *self, const request *wanted, bool has_addresses,
                                    failure *why) {
    uint64_t card_free = 0;
    TRY(card_free_memory(&card_free, why));
    sluice_stats now;
    read_stats(self, &now);
    uint64_t total = self->pages.card.total;
    failure_set(
        why, SLUICE_OUT_OF_MEMORY,
        "out of memory on device %d: cannot allocate %s, because %s. In use %s, trapped %s, "
        "pending %s, held %s, limit %s. The card has %s: %s free, %s outside Sluice.",
        self->pages.card.ordinal, size_text(wanted->requested).text,
        has_addresses ? cause_of(self, wanted, &now, card_free)
                      : "the driver will reserve no more addresses",
        size_text(now.in_use).text, size_text(now.trapped).text, size_text(now.pending).text,
        size_text(now.held).text, now.limit ? size_text(now.limit).text : "none",
        size_text(total).text, size_text(card_free).text,
        size_text(excess(total, card_free + now.held)).text);
    why->lacks_addresses = !has_addresses;
    return SLUICE_OUT_OF_MEMORY;
}

static void explain_inside(const block *item, uint64_t address, failure *why) {
    if (block_is_live(item))
        failure_set(why, SLUICE_INVALID_POINTER,
                    "0x%" PRIx64 " is not the start of a block: it lies %" PRIu64
                    " bytes inside the live block at 0x%" PRIx64,
                    address, address - item->start, item->start);
    else
        failure_set(why, SLUICE_INVALID_POINTER,
                    "0x%" PRIx64 " is not a live block: it is already free", address);
}

bool pool_explain_address(pool *self, uint64_t address, failure *why) {
    lock_acquire(&self->lock);
    const region *home = NULL;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (address >= each->table.start && address < region_end(each) && (!home || each->loan))
            home = each;
    }
    if (home) {
        const block *item = home->lowest;
        while (block_end(item) <= address)
            item = &self->store.blocks[item->above];
        lock_caches(self);
        explain_inside(item, address, why);
        unlock_caches(self);
    }
    lock_release(&self->lock);
    return home != NULL;
}
