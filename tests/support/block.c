#include "support/harness.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { DEFAULT_ALIGNMENT = 512 };

/* Reading the counters may cost time in proportion to the pool, so beyond this many live blocks
 * they are checked at this interval. */
enum { MANY_BLOCKS = 512 };

/* A leaf among the harness's locks. Guards `live`, a search tree of blocks. */
static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static void *live;

static _Atomic uint64_t live_count;
static _Atomic uint64_t requested[MAX_DEVICES];
static _Atomic uint32_t patterns_used;
static uint64_t counter_interval = 1;
static atomic_bool used_classic_ipc;

bool classic_ipc_was_used(void) {
    return used_classic_ipc;
}

uint64_t live_bytes(int device) {
    return requested[device];
}

bool blocks_overlap(block a, block b) {
    return address_of(a) < address_of(b) + b.usable && address_of(b) < address_of(a) + a.usable;
}

/* Blocks that overlap are equal, so the tree finds them. */
static int compare_blocks(const void *left, const void *right) {
    const block *a = left;
    const block *b = right;
    if (blocks_overlap(*a, *b))
        return 0;
    return address_of(*a) < address_of(*b) ? -1 : 1;
}

void sort_by_address(block *blocks, size_t count) {
    qsort(blocks, count, sizeof *blocks, compare_blocks);
}

static void remember(block b) {
    block *copy = malloc(sizeof *copy);
    CHECK(copy, "out of host memory");
    *copy = b;
    pthread_mutex_lock(&live_lock);
    block **found = (block **)tsearch(copy, &live, compare_blocks);
    CHECK(found, "out of host memory");
    CHECK(*found == copy, "%zu bytes at %p overlap the %zu live at %p", b.usable, b.ptr,
          (*found)->usable, (*found)->ptr);
    pthread_mutex_unlock(&live_lock);
    live_count++;
    requested[b.home.device] += b.size;
}

static void forget(block b) {
    pthread_mutex_lock(&live_lock);
    block **found = (block **)tfind(&b, &live, compare_blocks);
    CHECK(found, "the test frees %p twice", b.ptr);
    block *copy = *found;
    tdelete(copy, &live, compare_blocks);
    pthread_mutex_unlock(&live_lock);
    free(copy);
    live_count--;
    requested[b.home.device] -= b.size;
}

void check_counters_every(uint64_t times) {
    CHECK_LE(1, times);
    counter_interval = times;
}

static bool counters_are_due(void) {
    static _Thread_local uint64_t times;
    return ++times % counter_interval == 0;
}

static void check_counters_if_due(int device) {
    uint64_t count = live_count;
    if ((count < MANY_BLOCKS || count % MANY_BLOCKS == 0) && counters_are_due())
        check_counters(device);
}

static size_t usable_size(block b) {
    sluice_block_info info = {.size = sizeof info};
    CHECK_OK(sluice_get_block_info(b.ptr, &info));
    CHECK_EQ(info.requested, b.size);
    CHECK_EQ(info.device, b.home.device);
    CHECK_LE(b.size, info.usable);
    CHECK(info.usable % sizeof b.pattern == 0, "the pattern would not cover the block");
    return info.usable;
}

void block_write_again(block b) {
    CUcontext previous = card_enter(b.home.device);
    CUDA(cuMemsetD32Async, (address_of(b), b.pattern, b.usable / sizeof b.pattern, b.home.handle));
    card_leave(previous);
}

static sluice_status call_allocator(block *b, block_origin origin) {
    stream s = b->home;
    if (origin.sharing == SLUICE_SHAREABLE)
        used_classic_ipc = true;
    if (origin.sharing)
        return sluice_alloc_shared(&b->ptr, b->size, origin.sharing, s.device, s.handle);
    if (origin.contract)
        return sluice_alloc_under(&b->ptr, b->size, s.device, s.handle, origin.contract, NULL,
                                  origin.graph_pool);
    if (origin.graph_pool)
        return sluice_graph_pool_alloc(&b->ptr, b->size, origin.graph_pool, s.handle);
    if (origin.alignment)
        return sluice_alloc_aligned(&b->ptr, b->size, origin.alignment, s.device, s.handle);
    return sluice_alloc(&b->ptr, b->size, s.device, s.handle);
}

static sluice_status request(block *b, block_origin origin) {
    b->ptr = b; /* a failure must clear it */
    sluice_status status = STEP(COUNTS_ITS_WAITS, call_allocator(b, origin));
    if (status != SLUICE_OK) {
        CHECK(b->ptr == NULL, "a failed allocation left %p", b->ptr);
        if (counters_are_due())
            check_counters(b->home.device);
    }
    return status;
}

sluice_status block_try_alloc(block *b, size_t size, size_t alignment, stream s) {
    return block_try_alloc_from(b, size, (block_origin){.alignment = alignment}, s);
}

sluice_status block_try_alloc_from(block *b, size_t size, block_origin origin, stream s) {
    *b = (block){.size = size, .home = s, .contract = origin.contract};
    sluice_status status = request(b, origin);
    if (is_injected_failure(status))
        status = request(b, origin);
    if (status != SLUICE_OK)
        return status;
    CHECK(b->ptr, "a successful allocation gave NULL");
    CHECK_EQ(address_of(*b) % max_u64(origin.alignment, DEFAULT_ALIGNMENT), 0);
    b->usable = usable_size(*b);
    b->pattern = ++patterns_used * 0x9e3779b1U; /* odd, so no two are alike */
    remember(*b);
    b->home = origin.first_user ? *origin.first_user : s;
    block_write_again(*b);
    if (origin.first_user)
        block_hand_over(b, s);
    check_counters_if_due(s.device);
    return SLUICE_OK;
}

block block_alloc(size_t size, stream s) {
    return block_alloc_under(SLUICE_STREAM_ORDERED, size, s);
}

block block_alloc_under(sluice_contract contract, size_t size, stream s) {
    block b;
    sluice_status status = block_try_alloc_from(&b, size, (block_origin){.contract = contract}, s);
    CHECK(status == SLUICE_OK, "allocating %zu bytes: %s", size, sluice_last_error());
    return b;
}

void block_does_not_fit(size_t size, stream s, const char *words) {
    block b;
    CHECK_FAILS(block_try_alloc(&b, size, 0, s), SLUICE_OUT_OF_MEMORY, words);
    CHECK_FAILS(block_try_alloc(&b, size, 0, s), SLUICE_OUT_OF_MEMORY, words);
}

void block_read(block b, stream s) {
    if (s.handle != b.home.handle || s.device != b.home.device)
        stream_follow(s, b.home);
    CUcontext previous = card_enter(s.device);
    card_check_words(s.device, b.ptr, b.usable / sizeof b.pattern, b.pattern, s.handle);
    card_leave(previous);
}

static void release(block b, step_rule rule, bool is_readable) {
    forget(b);
    sluice_status status = STEP(rule, sluice_free(b.ptr, b.home.handle));
    if (is_injected_failure(status)) {
        if (is_readable)
            block_read(b, b.home);
        status = sluice_free(b.ptr, b.home.handle);
    }
    CHECK_OK(status);
    check_counters_if_due(b.home.device);
}

void block_free(block b) {
    block_read(b, b.home);
    release(b, b.home.attached ? NEVER_CALLS_DRIVER : NEVER_WAITS, true);
}

void block_free_by_rule(block b, step_rule rule) {
    release(b, rule, false);
}

void block_hand_over(block *b, stream s) {
    stream_follow(s, b->home);
    b->home = s;
}

void block_record(block b, stream s) {
    sluice_status status = STEP(NEVER_WAITS, sluice_record_stream(b.ptr, s.handle));
    if (is_injected_failure(status))
        status = sluice_record_stream(b.ptr, s.handle);
    CHECK_OK(status);
    check_counters_if_due(b.home.device);
}

void block_use(block b, stream s) {
    block_read(b, s);
    block_record(b, s);
}

void block_free_all(void) {
    while (live) {
        block b = **(block **)live;
        b.home = (stream){.device = b.home.device}; /* its own stream may be gone */
        block_free(b);
    }
}
