/* The block store and the index give host memory back, and lose no block by it. */
#include "base/size.h"
#include "heap/index.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCKS = 1 << 18 };

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static block_store store;
static block_index table;
static block *taken[BLOCKS];
static size_t taken_count;

static size_t random_below(size_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % bound;
}

/* Each block's address follows from its place, so one that is handed out twice, or wiped, shows. */
static uint64_t address_of(const block *item) {
    return (uint64_t)(item - store.blocks) * BLOCK_ALIGNMENT;
}

static block *find(uint64_t address) {
    return block_or_null(&store, *index_link(&table, &store, address));
}

static void take_until(size_t count) {
    while (taken_count < count) {
        REQUIRE(block_store_reserve(&store, 1));
        block *fresh = taken[taken_count++] = block_new(&store);
        REQUIRE(fresh != store.blocks && !find(address_of(fresh)));
        fresh->start = address_of(fresh);
        index_insert(&table, &store, fresh);
    }
}

static void delete_at_random_until(size_t count) {
    while (taken_count > count) {
        block **chosen = &taken[random_below(taken_count)];
        index_unlink(&table, &store, index_link(&table, &store, (*chosen)->start));
        block_delete(&store, *chosen);
        *chosen = taken[--taken_count];
    }
}

static void check_survivors(void) {
    REQUIRE(block_store_count(&store) == taken_count + 1);
    for (size_t i = 0; i < taken_count; i++)
        REQUIRE(find(address_of(taken[i])) == taken[i]);
}

static void shrink_fully(void) {
    index_shrink(&table, &store);
    for (bool has_more = true; has_more;) {
        block_store before = store;
        has_more = block_store_shrink(&store);
        REQUIRE(before.spare_count - store.spare_count <= 8192);
        REQUIRE(store.released - before.released <= 4 * MIB / sizeof(block));
    }
    check_survivors();
}

static size_t resident_bytes(void) {
    static unsigned char is_resident[BLOCKS];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = store.committed * sizeof(block);
    REQUIRE(mincore(store.blocks, size, is_resident) == 0);
    size_t bytes = 0;
    for (size_t i = 0; i < size / page; i++)
        bytes += (is_resident[i] & 1) * page;
    return bytes;
}

static void check_that_a_small_store_is_left_alone(void) {
    take_until(5000);
    delete_at_random_until(0);
    uint32_t spares = store.spare_count;
    REQUIRE(!block_store_shrink(&store) && store.spare_count == spares);
}

static void check_that_scattered_survivors_keep_little(void) {
    take_until(BLOCKS - 1);
    REQUIRE(resident_bytes() == BLOCKS * sizeof(block));
    delete_at_random_until(20);
    shrink_fully();
    REQUIRE(resident_bytes() <= MIB + 21 * (64 * KIB));
    REQUIRE(table.bits == 12);
}

static void check_that_the_last_blocks_free_their_chunks(void) {
    take_until(BLOCKS - 1);
    delete_at_random_until(1000);
    shrink_fully();
    REQUIRE(resident_bytes() > 8 * MIB);
    delete_at_random_until(0);
    shrink_fully();
    REQUIRE(resident_bytes() <= MIB + 64 * KIB);
}

static void check_that_calls_may_come_between_the_steps(void) {
    for (int round = 0; round < 40; round++) {
        size_t count = random_below(BLOCKS >> random_below(12));
        take_until(count);
        delete_at_random_until(count);
        index_shrink(&table, &store);
        for (size_t steps = random_below(40); steps > 0; steps--)
            block_store_shrink(&store);
        check_survivors();
    }
    take_until(BLOCKS - 1);
    REQUIRE(!block_store_reserve(&store, 1) && (size_t)1 << table.bits >= 2 * taken_count);
}

int main(void) {
    REQUIRE(block_store_init(&store, BLOCKS) && index_init(&table));
    /* Or the kernel might fill in what has gone back, to make huge pages. */
    (void)madvise(store.blocks, BLOCKS * sizeof(block), MADV_NOHUGEPAGE);
    check_that_a_small_store_is_left_alone();
    check_that_scattered_survivors_keep_little();
    check_that_the_last_blocks_free_their_chunks();
    check_that_calls_may_come_between_the_steps();
    index_destroy(&table);
    block_store_destroy(&store);
    return 0;
}
