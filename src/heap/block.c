#include "heap/block.h"

#include "base/size.h"

#include <sys/mman.h>

/* Blocks point into the C heap, and the leak checker does not look in mappings unless told to. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define SHOW_TO_LEAK_CHECKER(start, size) __lsan_register_root_region(start, size)
#else
#define SHOW_TO_LEAK_CHECKER(start, size) ((void)0)
#endif

enum { BLOCKS_PER_COMMIT = 8192, MOST_BLOCKS = 1 << 28, PAIRS_PER_HOST_PAGE = 32 };

/* Processors fetch cache lines in pairs, so threads that use the two blocks of a pair slow each
 * other down. One of each pair is therefore handed out before any of the others. Which one changes
 * from page to page, or half of the processor's cache would go unused. */
static void add_spares(block_store *store, block *first) {
    for (size_t round = 2; round-- > 0;) {
        for (size_t pair = BLOCKS_PER_COMMIT / 2; pair-- > 0;) {
            block *spare = first + 2 * pair + (pair / PAIRS_PER_HOST_PAGE + round) % 2;
            if (spare != store->blocks)
                block_delete(store, spare);
        }
    }
}

static bool commit_more(block_store *store) {
    block *first = store->blocks + store->committed;
    if (store->committed == store->capacity ||
        mprotect(first, BLOCKS_PER_COMMIT * sizeof(block), PROT_READ | PROT_WRITE) != 0)
        return false;
    add_spares(store, first);
    store->committed += BLOCKS_PER_COMMIT;
    return true;
}

bool block_store_init(block_store *store, uint64_t capacity) {
    *store = (block_store){0};
    capacity = round_up(min_u64(capacity, MOST_BLOCKS), BLOCKS_PER_COMMIT);
    for (; capacity >= BLOCKS_PER_COMMIT; capacity /= 2) {
        store->capacity = (uint32_t)round_up(capacity, BLOCKS_PER_COMMIT);
        void *blocks = mmap(NULL, store->capacity * sizeof(block), PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (blocks != MAP_FAILED) {
            store->blocks = blocks;
            SHOW_TO_LEAK_CHECKER(blocks, store->capacity * sizeof(block));
            return commit_more(store);
        }
    }
    return false;
}

void block_store_destroy(block_store *store) {
    if (store->blocks)
        munmap(store->blocks, store->capacity * sizeof(block));
}

bool block_store_grow(block_store *store, size_t count) {
    while (store->spare_count < count) {
        if (!commit_more(store))
            return false;
    }
    return true;
}
