/* How many times a kernel passes over the memory that it names, which is how often that would cross
 * the link from the host. A matrix product reads an operand many times, an optimizer once, and a
 * look-up reads only a part. Timing the kernel while all its memory is on the card tells them
 * apart.
 *
 * The pool's lock guards this. Beginning, taking in or dropping a timing needs a driver scope. */
#ifndef SLUICE_POOL_KERNEL_TIMES_H
#define SLUICE_POOL_KERNEL_TIMES_H

#include "base/map.h"
#include "driver/card.h"

#include <stdatomic.h>

typedef struct launch {
    uint64_t kernel; /* its handle, or 0 for a copy or a fill */
    unsigned shared_bytes;
    uint64_t groups; /* of threads */
    uint64_t bytes;  /* of all the blocks that it names */
} launch;

typedef enum timing_state { TIMING_UNUSED, TIMING_BEGUN, TIMING_ENDED } timing_state;

/* While it has begun and not ended, it belongs to the launching thread. */
typedef struct timing {
    _Atomic timing_state state;
    launch timed;
    CUstream stream;
    CUevent began, ended;
} timing;

enum { MOST_TIMINGS = 256 };

/* All zero at first. */
typedef struct kernel_times {
    map kinds; /* by kernel, and the orders of magnitude of its bytes and its groups */
    double card_bytes_a_millisecond;
    timing *timings; /* MOST_TIMINGS of them, or NULL */
} kernel_times;

/* How much of any one block a launch may read or write. Which blocks it really uses is not known:
 * arguments often hold pointers that are left over from earlier launches. */
typedef struct traffic {
    float bytes; /* about what the card's memory could have moved in its time */
    float most_crossings;
} traffic;

/* It is a guess, for a kind of launch that has not been timed. */
traffic kernel_traffic(const kernel_times *self, launch which);

float crossings_of_block(traffic made, uint64_t size);

bool kernel_times_want(const kernel_times *self, launch which);

/* Just before the launch. NULL if it cannot be timed now. */
timing *timing_begin(kernel_times *self, const card *gpu, launch which, CUstream stream);

/* Just after it, on the same thread, with no lock. */
void timing_end(timing *self, bool has_launched);

/* Takes in the timings whose kernels have finished. */
void kernel_times_collect(kernel_times *self);

/* Gives up those that have not. */
void kernel_times_drop_pending(kernel_times *self);

/* After a reset, which has destroyed the kernels and the events. */
void kernel_times_forget(kernel_times *self);

#endif
