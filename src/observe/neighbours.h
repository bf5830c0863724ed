/* The other processes on a card, from NVML where the machine has it. */
#ifndef SLUICE_OBSERVE_NEIGHBOURS_H
#define SLUICE_OBSERVE_NEIGHBOURS_H

#include "driver/card.h"

enum { MAX_NEIGHBOURS = 64 };

typedef struct neighbours {
    sluice_oom_item items[MAX_NEIGHBOURS]; /* largest first; `bytes` is 0 where it is unknown */
    size_t count;
    bool may_include_this_one; /* NVML numbers processes as the host does, not as a container */
} neighbours;

/* The answer may be a second old. The caller must hold no lock. */
void neighbours_find(const card *gpu, neighbours *found);

#endif
