/* Why a request did not fit, and the one step after which it would. */
#ifndef SLUICE_OBSERVE_ADVICE_H
#define SLUICE_OBSERVE_ADVICE_H

#include "inspect/shortage.h"

typedef struct verdict {
    sluice_oom_reason reason;
    sluice_oom_advice advice;
    uint64_t bytes;
    size_t blocks; /* how many those bytes are, if the advice is to free blocks */
} verdict;

/* `figures` has the seven parts of the card. False if host memory ran out. */
bool advise(const shortage *lack, const sluice_oom_report *figures, verdict *found);

#endif
