#include "replay/tagger.h"

#include <stdlib.h>

/* A trace does not say when its program ended a tag, so that is done when there is no room left. */
static sluice_status end_empty_tags(tagger *self) {
    for (size_t i = self->begun_count; i-- > 0;) {
        uint32_t tag = self->begun[i];
        if (self->uses[tag].live_blocks > 0)
            continue;
        TRY(sluice_end_tag(trace_tag_name(self->recorded, tag), NULL, NULL));
        self->uses[tag].is_begun = false;
        self->begun[i] = self->begun[--self->begun_count];
    }
    return SLUICE_OK;
}

/* If there is still no room, the allocation says so. */
static sluice_status begin_tag(tagger *self, uint32_t tag) {
    if (self->begun_count == MAX_TAGS_AT_ONCE)
        TRY(end_empty_tags(self));
    if (self->begun_count < MAX_TAGS_AT_ONCE) {
        self->begun[self->begun_count++] = tag;
        self->uses[tag].is_begun = true;
    }
    return SLUICE_OK;
}

sluice_status tagger_follow(tagger *self, size_t event) {
    for (size_t i = 0; event == 0 && i < self->begun_count; i++)
        self->uses[self->begun[i]].live_blocks = 0; /* what the last pass left has been freed */
    const uint32_t tag = trace_tag(self->recorded, event);
    if (self->recorded->events[event].is_free) {
        self->uses[tag].live_blocks--;
        return SLUICE_OK;
    }
    if (tag > 0 && !self->uses[tag].is_begun)
        TRY(begin_tag(self, tag));
    self->uses[tag].live_blocks++;
    if (tag == self->current)
        return SLUICE_OK;
    self->current = tag;
    return sluice_set_tag(trace_tag_name(self->recorded, tag));
}

sluice_status tagger_init(tagger *self, const trace *recorded, failure *why) {
    *self = (tagger){.recorded = recorded};
    self->uses = calloc(recorded->tag_count + 1, sizeof *self->uses);
    return self->uses ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}

void tagger_destroy(tagger *self) {
    free(self->uses);
}
