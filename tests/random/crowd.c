#include "crowd.h"

const char *owner_tag(unsigned owner) {
    static const char *const tags[CROWD_OWNERS] = {NULL, "weights", "cache", "batch"};
    return tags[owner];
}

bool crowd_request(crowd *self, size_t size, unsigned owner, stream s) {
    if (self->count == LARGEST_CROWD)
        return false;
    member *added = &self->members[self->count];
    added->owner = owner;
    CHECK_OK(sluice_set_tag(owner_tag(owner)));
    sluice_status status = block_try_alloc(&added->block, size, 0, s);
    if (status == SLUICE_OK) {
        self->count++;
        return true;
    }
    CHECK(status == SLUICE_OUT_OF_MEMORY, "allocating %zu bytes: %s", size, sluice_last_error());
    self->refusals++;
    judge_refusal(self, size, owner);
    return false;
}

void crowd_free(crowd *self, size_t index) {
    block_free(self->members[index].block);
    self->members[index] = self->members[--self->count];
}
