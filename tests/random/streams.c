/* Actions that hold, replace, attach and detach streams. */
#include "model.h"

void let_one_go(worker *self) {
    if (!self->hold_count)
        return;
    ticket *chosen = &self->holds[below(self, self->hold_count)];
    go(*chosen);
    *chosen = self->holds[--self->hold_count];
}

void hold_any(worker *self) {
    if (self->hold_count == MAX_HOLDS)
        let_one_go(self);
    ticket held = hold(any_stream(self, self->device));
    self->holds[self->hold_count++] = held;
}

static void move_blocks(worker *self, stream from, stream to) {
    for (size_t i = 0; i < self->blocks.count; i++)
        if (self->blocks.items[i].block.home.handle == from.handle)
            block_hand_over(&self->blocks.items[i].block, to);
}

void replace_a_stream(worker *self) {
    stream *own = self->streams[self->device];
    size_t index = below(self, STREAMS);
    move_blocks(self, own[index], own[(index + 1) % STREAMS]);
    destroy_owners_stream(self, index);
    own[index] = stream_create_on(self->device, below(self, 2));
    start_owners(self, self->device, index);
}

void attach_or_detach(worker *self) {
    stream *s = &self->streams[self->device][below(self, STREAMS)];
    if (s->attached)
        stream_detach(s);
    else
        stream_attach(s);
    move_blocks(self, *s, *s);
}
