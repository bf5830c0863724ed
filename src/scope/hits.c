#include "scope/hits.h"

#include "pool/hit.h"
#include "pool/live.h"
#include "scope/tags.h"

static inline uint64_t take_from_arena(pool *self, timeline *line, account *payer, uint64_t size) {
    request wanted = {.account = payer,
                      .arena = arena_for(payer->home, size),
                      .timeline = line,
                      .requested = size,
                      .size = round_up(size, BLOCK_ALIGNMENT),
                      .alignment = BLOCK_ALIGNMENT};
    return serve_hit(self, &wanted);
}

static inline uint64_t try_alloc_for(pool *self, account *payer, uint64_t generation, uint64_t size,
                                     CUstream stream) {
    stream = canonical_stream(stream);
    unsigned number = streams_guess_attached(&self->streams, stream);
    if (UNLIKELY(!number))
        return 0;
    uint64_t address = 0;
    if (size - 1 < LARGEST_CACHED_BLOCK) {
        cache *own = cache_of(self, number);
        address = own ? cache_alloc(own, stream, size, account_if_tag(self, payer), generation) : 0;
        if (LIKELY(address))
            return address;
    } else if (UNLIKELY(size - 1 >= LARGEST_BLOCK)) {
        return 0;
    }
    lock_acquire(&self->lock);
    timeline *line = streams_confirm_attached(&self->streams, number, stream);
    if (LIKELY(line && !payer->paused && tag_guess_holds(self, payer, generation)))
        address = take_from_arena(self, line, payer, size);
    lock_release(&self->lock);
    return address;
}

__attribute__((noinline, flatten)) static uint64_t
try_alloc_under_tag(pool *self, uint64_t size, CUstream stream, const char *default_tag) {
    uint64_t generation = 0;
    account *payer = tag_guess_account(self, default_tag, &generation);
    return LIKELY(payer) ? try_alloc_for(self, payer, generation, size, stream) : 0;
}

uint64_t scope_try_alloc(pool *self, uint64_t size, CUstream stream, const char *default_tag) {
    if (default_tag || UNLIKELY(tags_are_in_use()))
        return try_alloc_under_tag(self, size, stream, default_tag);
    return try_alloc_for(self, &self->untagged, 0, size, stream);
}

bool scope_try_free(pool *self, uint64_t address, CUstream stream) {
    stream = canonical_stream(stream);
    unsigned number = streams_guess_attached(&self->streams, stream);
    if (UNLIKELY(!number))
        return false;
    cache *own = cache_of(self, number);
    if (own && cache_free(own, stream, address))
        return true;
    lock_acquire(&self->lock);
    timeline *line = streams_confirm_attached(&self->streams, number, stream);
    block_id *link = LIKELY(line) ? find_live_link(self, address) : NULL;
    bool freed = LIKELY(link) && free_live(self, link, line, timeline_open(line));
    lock_release(&self->lock);
    return freed;
}
