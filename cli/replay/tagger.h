/* Puts each allocation of a pass under the tag that it was logged with: tags share no page, so they
 * change what is held. */
#ifndef SLUICE_REPLAY_TAGGER_H
#define SLUICE_REPLAY_TAGGER_H

#include "replay/trace.h"

enum { MAX_TAGS_AT_ONCE = 1023 }; /* Sluice's limit for a device */

typedef struct tag_use {
    uint32_t live_blocks;
    bool is_begun;
} tag_use;

typedef struct tagger {
    const trace *recorded;
    tag_use *uses; /* by number */
    uint32_t current;
    uint32_t begun[MAX_TAGS_AT_ONCE];
    size_t begun_count;
} tagger;

sluice_status tagger_init(tagger *self, const trace *recorded, failure *why);
void tagger_destroy(tagger *self);

/* Call before each event of each pass. It returns as Sluice does. */
sluice_status tagger_follow(tagger *self, size_t event);

#endif
