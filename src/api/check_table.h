/* The blocks that the `check` setting looks after, by address. These calls take the table's lock
 * themselves, and give out copies. */
#ifndef SLUICE_API_CHECK_TABLE_H
#define SLUICE_API_CHECK_TABLE_H

#include "pool/pool.h"

/* The pool knows [base, end); the caller knows `size` bytes from `start`. Guards lie between. */
typedef struct checked_block {
    pool *pool;
    uint64_t base, start, size, end;
    uint64_t serial; /* tells it from a later block at its address */
    sluice_contract contract;
    bool has_guards; /* false for a shared block, which is only filled */
    bool is_armed;   /* its guards have been written, and not discarded since */
} checked_block;

/* Adds it, claimed, in place of any that it overlaps. False if host memory ran out. */
bool check_table_add(checked_block *added);

/* The pool has handed out these addresses, so any block on them is gone, as after a reset. */
void check_table_forget(uint64_t start, uint64_t end);

/* The block on which `address` lies, guards included. */
bool check_table_find(uint64_t address, checked_block *found);

/* The first block that ends above `address`. */
bool check_table_next(uint64_t address, checked_block *found);

/* Only the thread that has claimed a block touches its memory or frees it. This waits for any other
 * claim and refreshes the copy. False if the block has gone. */
bool check_table_claim(checked_block *wanted);

/* Either ends a claim. The first stores `is_armed`. */
void check_table_release(const checked_block *claimed);
void check_table_remove(const checked_block *claimed);

#endif
