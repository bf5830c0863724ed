#include "heap/block.h"

#include "base/size.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Blocks point into the C heap, and the leak checker does not look in mappings unless told to. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define SHOW_TO_LEAK_CHECKER(start, size) __lsan_register_root_region(start, size)
#else
#define SHOW_TO_LEAK_CHECKER(start, size) ((void)0)
#endif

enum { BLOCKS_PER_COMMIT = 8192, MOST_BLOCKS = 1 << 28, PAIRS_PER_HOST_PAGE = 32 };

enum {
    BLOCKS_PER_CHUNK = 1024, /* 64 KiB: whole host pages, also where those are large */
    SPARES_WORTH_A_SHRINK = 2 * BLOCKS_PER_COMMIT,
    WORK_PER_SHRINK = 8192, /* in blocks set aside */
    WORK_PER_RELEASE = 128
};

/* The spares that are set aside in it. With all of them, its memory is gone, and the list too. */
typedef struct chunk {
    block_id first_spare;
    uint32_t spare_count;
} chunk;

/* Processors fetch cache lines in pairs, so threads that use the two blocks of a pair slow each
 * other down. One of each pair is therefore handed out before any of the others. Which one changes
 * from page to page, or half of the processor's cache would go unused. */
static void add_spares(block_store *store, block *first, size_t count) {
    for (size_t round = 2; round-- > 0;) {
        for (size_t pair = count / 2; pair-- > 0;) {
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
    add_spares(store, first, BLOCKS_PER_COMMIT);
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
    free(store->chunks);
    if (store->blocks)
        munmap(store->blocks, store->capacity * sizeof(block));
}

/* From the lowest chunk, so that the higher ones have the best chance to empty. */
static void bring_back_spares(block_store *store) {
    while (!store->chunks[store->first_with_spares].spare_count)
        store->first_with_spares++;
    chunk *lowest = &store->chunks[store->first_with_spares];
    if (lowest->spare_count == BLOCKS_PER_CHUNK) {
        add_spares(store, store->blocks + (size_t)store->first_with_spares * BLOCKS_PER_CHUNK,
                   BLOCKS_PER_CHUNK);
        store->released -= BLOCKS_PER_CHUNK;
    } else {
        for (block *spare = block_or_null(store, lowest->first_spare), *next; spare; spare = next) {
            next = block_above(store, spare);
            block_delete(store, spare);
        }
    }
    store->set_aside -= lowest->spare_count;
    *lowest = (chunk){0};
}

bool block_store_grow(block_store *store, size_t count) {
    while (store->spare_count < count) {
        if (store->set_aside)
            bring_back_spares(store);
        else if (!commit_more(store))
            return false;
    }
    return true;
}

static bool cover_with_chunks(block_store *store) {
    uint32_t count = store->committed / BLOCKS_PER_CHUNK;
    if (count == store->chunk_count)
        return true;
    chunk *longer = realloc(store->chunks, count * sizeof(chunk));
    if (!longer)
        return false;
    memset(longer + store->chunk_count, 0, (count - store->chunk_count) * sizeof(chunk));
    store->chunks = longer;
    store->chunk_count = count;
    return true;
}

/* Returns the work that it took. */
static size_t set_one_aside(block_store *store) {
    count_step();
    block *spare = block_new(store);
    uint32_t number = (uint32_t)((spare - store->blocks) / BLOCKS_PER_CHUNK);
    chunk *its_chunk = &store->chunks[number];
    spare->above = its_chunk->first_spare;
    its_chunk->first_spare = block_id_of(store, spare);
    store->set_aside++;
    if (number < store->first_with_spares)
        store->first_with_spares = number;
    if (++its_chunk->spare_count < BLOCKS_PER_CHUNK)
        return 1;
    /* Where memory is locked this fails, and the chunk is as good as before. */
    (void)madvise(store->blocks + (size_t)number * BLOCKS_PER_CHUNK,
                  BLOCKS_PER_CHUNK * sizeof(block), MADV_DONTNEED);
    store->released += BLOCKS_PER_CHUNK;
    return WORK_PER_RELEASE;
}

/* Even a few spares are worth a look if many are set aside: each may be the last of its chunk. */
static bool is_worth_shrinking(const block_store *store) {
    return store->spare_count &&
           store->spare_count + store->set_aside - store->released > SPARES_WORTH_A_SHRINK;
}

bool block_store_shrink(block_store *store) {
    if (!is_worth_shrinking(store) || !cover_with_chunks(store))
        return false;
    for (size_t work = 0; store->spare_count && work < WORK_PER_SHRINK;)
        work += set_one_aside(store);
    return is_worth_shrinking(store);
}
