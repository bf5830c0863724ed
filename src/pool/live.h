/* Live blocks: finding them, recording streams on them, and freeing them. No driver calls. */
#ifndef SLUICE_POOL_LIVE_H
#define SLUICE_POOL_LIVE_H

#include "pool/state.h"

/* The index's link to the live block at `address`, which is now the pool's alone; or NULL. */
static inline block_id *find_live_link(pool *self, uint64_t address) {
    block_id *link = index_link(&self->index, &self->store, address);
    block *found = block_at(&self->store, *link);
    if (UNLIKELY(!*link) || (found->lender && !cache_recall(cache_of(self, found->lender), found)))
        return NULL;
    return link;
}

static inline block *find_live(pool *self, uint64_t address) {
    const block_id *link = find_live_link(self, address);
    return link ? block_at(&self->store, *link) : NULL;
}

/* Adds to the work that the block's free will wait for: `point` or, if the timeline is attached,
 * all of its work up to the free. False if host memory ran out. */
bool record_work(block *live, const timeline *line, stamp point);

/* What a stamp in a live block's `stamps` stands for at this moment. */
stamp recorded_stamp(const pool *self, stamp recorded);

/* Frees a block behind `own`, a stamp of `line`, and behind the work that it inherited or that was
 * recorded on it. False, and it stays live, if host memory ran out. */
bool free_live(pool *self, block_id *link, timeline *line, stamp own);

/* Frees a block that is not lent behind `last_work` alone, whose timeline has been prepared. */
void discard_live(pool *self, block *live, stamp last_work);

void describe_live(const pool *self, const block *live, sluice_block_info *info);

#endif
