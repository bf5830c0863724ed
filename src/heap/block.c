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

enum { BLOCKS_PER_COMMIT = 1024, MOST_BLOCKS = 1 << 28 };

static bool commit_more(block_store *store) {
    if (store->committed == store->capacity ||
        mprotect(store->blocks + store->committed, BLOCKS_PER_COMMIT * sizeof(block),
                 PROT_READ | PROT_WRITE) != 0)
        return false;
    for (block_id id = store->committed + BLOCKS_PER_COMMIT - 1; id && id >= store->committed; id--)
        block_delete(store, &store->blocks[id]);
    store->committed += BLOCKS_PER_COMMIT;
    return true;
}

bool block_store_init(block_store *store, uint64_t capacity) {
    *store = (block_store){0};
    for (capacity = min_u64(capacity, MOST_BLOCKS); capacity >= BLOCKS_PER_COMMIT; capacity /= 2) {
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
