/* Work in a forked child. Neither CUDA nor Sluice can be reset, so that is how to start afresh. */
#ifndef SLUICE_REPLAY_CHILD_H
#define SLUICE_REPLAY_CHILD_H

#include "base/failure.h"

typedef sluice_status (*child_work)(const void *input, void *answer, failure *why);

/* Returns what `work` returned there, and copies its answer back. This process must not have
 * started CUDA. */
sluice_status run_in_child(child_work work, const void *input, void *answer, size_t answer_size,
                           failure *why);

#endif
