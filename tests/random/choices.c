#include "model.h"

uint64_t below(worker *self, uint64_t bound) {
    return random_below(&self->state, bound);
}

/* From 1 byte to the card, with every order of magnitude as likely, and often a round number. */
size_t any_size(worker *self) {
    uint64_t card = running()->test->card;
    unsigned lowest = below(self, 2) ? 0 : floor_log2(MIB);
    uint64_t magnitude = (uint64_t)1 << (lowest + below(self, floor_log2(card) + 1 - lowest));
    if (below(self, 4) == 0)
        return max_u64(1, magnitude + below(self, 3) - 1);
    return min_u64(card, magnitude + below(self, magnitude));
}

bool is_capturing(const worker *self) {
    return self->capturing[0] != NULL;
}

bool is_paused(unsigned tag) {
    return world.tags[tag].state != RUNNING;
}

bool is_in_capture(const worker *self, stream s) {
    return is_capturing(self) && (s.handle == self->capturing[0] || s.handle == self->capturing[1]);
}

stream any_stream(worker *self, int device) {
    stream own = self->streams[device][below(self, STREAMS)];
    if (below(self, 5) == 0 || is_in_capture(self, own))
        return world.shared_streams[device][below(self, SHARED_STREAMS)];
    return own;
}

item *any_item(worker *self) {
    item *chosen = self->blocks.count ? &self->blocks.items[below(self, self->blocks.count)] : NULL;
    return chosen && !is_in_capture(self, chosen->block.home) ? chosen : NULL;
}

item *any_usable_item(worker *self) {
    item *chosen = any_item(self);
    return chosen && !is_paused(chosen->tag) ? chosen : NULL;
}

item take_item(item_list *list, item *taken) {
    item copy = *taken;
    *taken = list->items[--list->count];
    return copy;
}
