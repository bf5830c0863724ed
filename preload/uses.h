/* Finding the memory that a kernel, a copy or a fill names among its arguments. */
#ifndef SLUICE_PRELOAD_USES_H
#define SLUICE_PRELOAD_USES_H

#include "base/gate.h"
#include "real.h"

/* The start of CUlaunchConfig. */
typedef struct launch_shape {
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
} launch_shape;

/* `use` points into `words`, so it cannot be copied. */
typedef struct found_use {
    memory_use use;
    uint64_t words[MOST_WORDS_OF_A_USE];
} found_use;

/* A launch has either `parameters` or `extra`. */
void find_kernels_use(found_use *self, CUfunction function, const launch_shape *shape,
                      void *const *parameters, void *const *extra);

/* Either word may be something other than an address. */
void find_copys_use(found_use *self, uint64_t to, uint64_t from);

#endif
