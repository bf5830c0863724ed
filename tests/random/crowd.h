/* The live blocks of the random test at full size, and what they entitle it to. Nothing here knows
 * which page size Sluice gives a block: the simulator tells. */
#ifndef SLUICE_RANDOM_CROWD_H
#define SLUICE_RANDOM_CROWD_H

#include "base/clock.h"
#include "support/harness.h"

enum { CROWD_OWNERS = 4, CROWD_STREAMS = 3, SMALLEST_CROWD = 20000, LARGEST_CROWD = 50000 };

/* The product's defaults, and its largest page. */
#define DEFAULT_IDLE (10 * SECOND)
#define DEFAULT_HEADROOM (256 * MIB)
#define LARGEST_PAGE (32 * MIB)

typedef struct member {
    block block;
    unsigned owner;
} member;

typedef struct crowd {
    uint64_t state; /* of the random numbers */
    stream streams[CROWD_STREAMS];
    member members[LARGEST_CROWD];
    size_t count;
    uint64_t neighbour; /* bytes of the card */
    uint64_t refusals;
} crowd;

/* ---- crowd.c ---- */

/* NULL for owner 0. */
const char *owner_tag(unsigned owner);

/* Returns whether it was served, having judged a refusal. A full crowd asks for nothing. */
bool crowd_request(crowd *self, size_t size, unsigned owner, stream s);

/* The last member takes its place. */
void crowd_free(crowd *self, size_t index);

/* ---- crowd_judge.c ---- */

/* The bytes of the pages that live blocks lie on. It also holds `trapped` to that count. */
uint64_t bytes_of_busy_pages(const crowd *self);

void judge_refusal(const crowd *self, size_t size, unsigned owner);

#endif
