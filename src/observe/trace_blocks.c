#include "observe/trace_blocks.h"

#include "heap/index.h"

#include <stdlib.h>

enum { FIRST_BITS = 10 };

static size_t capacity_of(const traced_blocks *self) {
    return self->places ? (size_t)1 << self->bits : 0;
}

traced_block *traced_blocks_find(const traced_blocks *self, uint64_t address) {
    size_t at = hash_address(address, self->bits);
    while (self->places[at].address && self->places[at].address != address)
        at = (at + 1) & (capacity_of(self) - 1);
    return &self->places[at];
}

bool traced_blocks_reserve(traced_blocks *self) {
    if (2 * self->count < capacity_of(self))
        return true;
    traced_blocks larger = {.bits = self->places ? self->bits + 1 : FIRST_BITS,
                            .count = self->count};
    larger.places = calloc((size_t)1 << larger.bits, sizeof *larger.places);
    if (!larger.places)
        return false;
    for (size_t at = 0; at < capacity_of(self); at++) {
        if (self->places[at].address)
            *traced_blocks_find(&larger, self->places[at].address) = self->places[at];
    }
    free(self->places);
    *self = larger;
    return true;
}

void traced_blocks_add(traced_blocks *self, traced_block *empty_place, traced_block added) {
    *empty_place = added;
    self->count++;
}

static void release(const traced_block *block_gone) {
    tag_cell_release(block_gone->tag);
    if (block_gone->recorded)
        free(block_gone->recorded);
}

/* Later blocks of the run move up, unless that would put them before their own first choice. */
void traced_blocks_remove(traced_blocks *self, traced_block *place) {
    release(place);
    size_t mask = capacity_of(self) - 1;
    size_t hole = (size_t)(place - self->places);
    for (size_t at = (hole + 1) & mask; self->places[at].address; at = (at + 1) & mask) {
        size_t first_choice = hash_address(self->places[at].address, self->bits);
        if (((at - first_choice) & mask) >= ((at - hole) & mask)) {
            self->places[hole] = self->places[at];
            hole = at;
        }
    }
    self->places[hole].address = 0;
    self->count--;
}

void traced_blocks_destroy(traced_blocks *self) {
    for (size_t at = 0; at < capacity_of(self); at++) {
        if (self->places[at].address)
            release(&self->places[at]);
    }
    free(self->places);
}

bool traced_block_record(traced_block *self, uint64_t stream) {
    size_t count = self->recorded ? self->recorded->count : 0;
    for (size_t i = 0; i < count; i++) {
        if (self->recorded->streams[i] == stream)
            return true;
    }
    if (count == MAX_RECORDED_STREAMS)
        return true;
    recorded_streams *longer =
        realloc(self->recorded, sizeof *longer + (count + 1) * sizeof stream);
    if (!longer)
        return false;
    longer->streams[count] = stream;
    longer->count = count + 1;
    self->recorded = longer;
    return true;
}
