/* One device's pool. These calls take its lock themselves; include/sluice.h has their contracts. */
#ifndef SLUICE_POOL_POOL_H
#define SLUICE_POOL_POOL_H

#include "base/settings.h"
#include "driver/card.h"

typedef struct pool pool;

/* A pool lasts as long as the process. */
sluice_status pool_create(pool **created, int ordinal, const settings *values, failure *why);
const card *pool_card(const pool *self);
void pool_configure(pool *self, const settings *values);

/* `size` is not 0, and `alignment` is a power of two, BLOCK_ALIGNMENT at least. */
sluice_status pool_alloc(pool *self, uint64_t size, uint64_t alignment, CUstream stream,
                         uint64_t *address, failure *why);

/* Frees into the stream's cache, without the pool's lock. False if that cannot be done. */
bool pool_free_to_cache(pool *self, uint64_t address, CUstream stream);

/* These three give SLUICE_INVALID_POINTER, and leave `why` alone, unless `address` starts one of
 * this pool's live blocks. */
sluice_status pool_free(pool *self, uint64_t address, CUstream stream, failure *why);
sluice_status pool_record_stream(pool *self, uint64_t address, CUstream stream, failure *why);
sluice_status pool_block_info(pool *self, uint64_t address, sluice_block_info *info);

/* Says what is wrong with such an address. False if it is not this pool's at all. */
bool pool_explain_address(pool *self, uint64_t address, failure *why);

sluice_status pool_attach(pool *self, CUstream stream, failure *why);
sluice_status pool_detach(pool *self, CUstream stream, failure *why);

sluice_status pool_trim(pool *self, uint64_t keep, bool wait, uint64_t *released, failure *why);

void pool_get_stats(pool *self, sluice_stats *stats);
void pool_reset_peaks(pool *self);

#endif
