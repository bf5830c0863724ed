#include "observe/advice.h"

#include "observe/relief.h"

typedef struct adviser {
    const shortage *lack;
    const sluice_oom_report *figures;
    uint64_t capacity; /* what can be held */
    relief by_graphs, by_blocks;
} adviser;

static bool passes_tag_limit(const shortage *lack) {
    return lack->tag_limit && lack->requested > excess(lack->tag_limit, lack->tag_in_use);
}

/* A context, with its kernels, takes up to this much outside Sluice, and nobody can free that. */
static uint64_t context_allowance(const adviser *self) {
    return min_u64(self->figures->outside, min_u64(GIB, self->figures->card_total / 16));
}

/* Which of the three bounds on `held` stands in the way of this many bytes. */
static sluice_oom_reason bound_on(const adviser *self, uint64_t bytes) {
    if (self->lack->limit <= self->lack->attainable)
        return SLUICE_OOM_LIMIT;
    bool fits_alone = bytes <= self->figures->card_total - context_allowance(self);
    return fits_alone || self->figures->in_use == 0 ? SLUICE_OOM_OUTSIDE : SLUICE_OOM_LIVE_BLOCKS;
}

static sluice_oom_reason find_reason(const adviser *self) {
    const shortage *lack = self->lack;
    const sluice_oom_report *figures = self->figures;
    if (lack->requested > figures->card_total)
        return SLUICE_OOM_LARGER_THAN_CARD;
    if (passes_tag_limit(lack))
        return SLUICE_OOM_TAG_LIMIT;
    if (lack->needed <= self->capacity)
        return lack->has_addresses ? SLUICE_OOM_DRIVER : SLUICE_OOM_ADDRESSES;
    uint64_t live = figures->in_use + lack->requested;
    if (live > self->capacity)
        return bound_on(self, live);
    if (self->by_graphs.is_enough)
        return SLUICE_OOM_GRAPHS;
    if (live + figures->trapped > self->capacity)
        return SLUICE_OOM_TRAPPED;
    if (live + figures->trapped + figures->kept_for_graphs > self->capacity)
        return SLUICE_OOM_GRAPHS;
    return bound_on(self, lack->needed);
}

static uint64_t largest_request(const adviser *self) {
    const shortage *lack = self->lack;
    uint64_t room = excess(self->capacity, lack->staying) / lack->place.unit * lack->place.unit;
    uint64_t smallest = room ? 0 : lack->place.smallest;
    if (lack->staying <= self->capacity)
        room = max_u64(room, relief_largest_gap(lack));
    room = excess(room, lack->place.padding);
    if (lack->tag_limit)
        room = min_u64(room, excess(lack->tag_limit, lack->tag_in_use));
    return room < smallest ? 0 : room;
}

static verdict step(sluice_oom_advice advice, uint64_t bytes) {
    return (verdict){.advice = advice, .bytes = bytes};
}

/* A change of one setting comes before giving anything up, and asking for less comes last. */
static verdict find_step(const adviser *self, sluice_oom_reason reason) {
    const shortage *lack = self->lack;
    const sluice_oom_report *figures = self->figures;
    bool tag_allows = !passes_tag_limit(lack);
    bool limit_allows = lack->needed <= lack->limit;
    uint64_t card_lacks = excess(lack->needed, lack->attainable);
    bool only_card = tag_allows && limit_allows;
    bool graphs_help = tag_allows && self->by_graphs.is_enough;

    if (limit_allows && !card_lacks)
        return tag_allows ? step(SLUICE_ADVICE_NONE, 0)
                          : step(SLUICE_ADVICE_RAISE_TAG_LIMIT, lack->tag_in_use + lack->requested);
    if (graphs_help && reason == SLUICE_OOM_GRAPHS)
        return step(SLUICE_ADVICE_DESTROY_GRAPHS, figures->kept_for_graphs);
    if (tag_allows && !card_lacks)
        return step(SLUICE_ADVICE_RAISE_LIMIT, lack->needed);
    if (only_card && card_lacks <= figures->outside - context_allowance(self))
        return step(SLUICE_ADVICE_FREE_OUTSIDE, card_lacks);
    if (self->by_blocks.is_enough)
        return (verdict){.advice = SLUICE_ADVICE_FREE_BLOCKS,
                         .bytes = self->by_blocks.bytes,
                         .blocks = self->by_blocks.blocks};
    if (graphs_help)
        return step(SLUICE_ADVICE_DESTROY_GRAPHS, figures->kept_for_graphs);
    uint64_t largest = largest_request(self);
    if (largest)
        return step(SLUICE_ADVICE_REQUEST_LESS, largest);
    if (only_card && card_lacks <= figures->outside)
        return step(SLUICE_ADVICE_FREE_OUTSIDE, card_lacks);
    return step(SLUICE_ADVICE_NONE, 0);
}

bool advise(const shortage *lack, const sluice_oom_report *figures, verdict *found) {
    adviser judge = {lack, figures, .capacity = min_u64(lack->limit, lack->attainable)};
    bool could_ever_fit = lack->place.fresh <= judge.capacity;
    /* The rehearsal is the slow part, and a higher limit is advised without it. */
    bool limit_would_do = !passes_tag_limit(lack) && lack->needed <= lack->attainable;
    if (could_ever_fit && !limit_would_do &&
        !relief_by_freeing_blocks(lack, judge.capacity, &judge.by_blocks))
        return false;
    if (could_ever_fit && figures->kept_for_graphs &&
        !relief_by_destroying_graphs(lack, judge.capacity, &judge.by_graphs))
        return false;
    sluice_oom_reason reason = find_reason(&judge);
    *found = find_step(&judge, reason);
    found->reason = reason;
    return true;
}
