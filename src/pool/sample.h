/* What a pool keeps of the sample that is being taken of the program's launches. See pool/heat.h.
 */
#ifndef SLUICE_POOL_SAMPLE_H
#define SLUICE_POOL_SAMPLE_H

#include "base/gate.h"
#include "pool/kernel_times.h"

/* The last use, if it was a kernel with a long list of blocks. Otherwise `count` is 0. */
typedef struct named_list {
    uint64_t kernel;
    size_t count;
    uint64_t starts[MOST_WORDS_OF_A_USE];
} named_list;

/* It counts in uses: kernels, copies and fills that named some of the pool's memory. */
typedef struct sample {
    bool is_open;
    bool may_end; /* it has lasted long enough */
    uint64_t uses;
    uint64_t last_discovery; /* the last use that touched a slot for the first time */
    uint64_t counted_from;   /* the use after which the count last started afresh, or 0 */
    uint64_t longest_gap;    /* between two uses of one slot, the second of them in this count */
    uint64_t uses_a_step;    /* that, or the last count's if it was longer */
    unsigned fresh_starts;
    named_list last_list;
    kernel_times times; /* these outlast it */
} sample;

#endif
