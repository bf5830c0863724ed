/* Blocks that check themselves. Each is filled with a pattern of its own when it is allocated, and
 * read back before it is freed, on its stream, so that the simulator's race checker sees every
 * byte. No two live blocks may overlap. Every call here is a step. */
#ifndef SLUICE_SUPPORT_BLOCK_H
#define SLUICE_SUPPORT_BLOCK_H

#include "sluice.h"
#include "support/step.h"
#include "support/stream.h"

typedef struct block {
    void *ptr;
    size_t size;
    size_t usable;
    uint32_t pattern;
    sluice_contract contract;
    stream home; /* ordered behind the fill */
} block;

block block_alloc(size_t size, stream s);

/* An alignment of 0 calls sluice_alloc. */
sluice_status block_try_alloc(block *b, size_t size, size_t alignment, stream s);

/* Chooses the call that allocates. At most one of the first three is set. */
typedef struct block_origin {
    size_t alignment;
    sluice_sharing sharing;
    sluice_graph_pool graph_pool;
    sluice_contract contract;
    const stream *first_user; /* fills it in place of the allocating stream, or NULL */
} block_origin;

sluice_status block_try_alloc_from(block *b, size_t size, block_origin origin, stream s);

block block_alloc_under(sluice_contract contract, size_t size, stream s);

/* Writes its pattern again, on its stream. */
void block_write_again(block b);

/* Expects out-of-memory, with `words` in the message, and then the same again. */
void block_does_not_fit(size_t size, stream s, const char *words);

void block_free(block b);

/* For a block that cannot be read, or a free that keeps another rule than usual. */
void block_free_by_rule(block b, step_rule rule);

/* Orders `s` behind the block's stream, and makes it the block's stream. */
void block_hand_over(block *b, stream s);

/* Queues a check of the block on `s`, behind its fill. */
void block_read(block b, stream s);

/* Declares the use of a block on `s`, having read it there or not. */
void block_use(block b, stream s);
void block_record(block b, stream s);

/* Checks and frees every live block. All work must have finished. */
void block_free_all(void);

/* From now on, allocating and freeing read the counters only once in this many times. */
void check_counters_every(uint64_t times);

/* Whether the test has asked for a block for classic IPC. Giving one back waits for the GPU. */
bool classic_ipc_was_used(void);

uint64_t live_bytes(int device);
bool blocks_overlap(block a, block b);
void sort_by_address(block *blocks, size_t count);

static inline uint64_t address_of(block b) {
    return (uintptr_t)b.ptr;
}

#endif
