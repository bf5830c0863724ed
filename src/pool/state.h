/* What a pool is made of. Unless a function says that it takes the lock itself, "a pool" means one
 * whose lock the caller holds; a function that takes `why` also needs a driver scope. */
#ifndef SLUICE_POOL_STATE_H
#define SLUICE_POOL_STATE_H

#include "heap/heap.h"
#include "order/streams.h"
#include "pages/host_store.h"
#include "pages/pages.h"
#include "pages/segment.h"
#include "pool/cache.h"
#include "pool/pool.h"

#include <pthread.h>

/* Driver cost is per page, not per byte, so blocks from this size on lie on larger pages. */
#define SMALLEST_LARGE_BLOCK MIB

enum { PAGES_PER_CARD = 1024 }; /* so a large page is about a thousandth of what can be held */

typedef enum arena_kind {
    ARENA_PAGED,     /* reservations, with pages that move: the vmm back end */
    ARENA_SEGMENTS,  /* segments from cuMemAlloc: the plain back end */
    ARENA_SHAREABLE, /* one such segment for each block */
    ARENA_STABLE     /* one handle for each block */
} arena_kind;

typedef struct arena {
    arena_kind kind;
    bool is_cached;       /* its small blocks go through the streams' caches */
    uint64_t page_size;   /* for segments: the usual size of one */
    uint64_t region_size; /* how many addresses to reserve next */
    size_t region_count;
    uint64_t uses_at_last_look; /* of the streams, when a miss last took in their finished blocks */
    struct owner *owner;
    struct arena *next; /* of all the pool's */
    heap heap;
} arena;

/* One stream of the capture that a graph pool served last. */
typedef struct lane {
    CUstream stream;
    uint64_t thread; /* see thread_of_stream */
    timeline *timeline;
    bool is_retired; /* what it freed still has `eager_work` on it, so later captures avoid it */
    bool has_event;  /* its event marks its last free in this capture */
} lane;

/* What an owner knows of the graphs that use its memory. */
typedef struct graph_use {
    sluice_graph_pool handle; /* while the user has one */
    unsigned alive;           /* graphs, less the deaths that have been collected */
    atomic_uint deaths;       /* raised by the driver's callback, with no lock */
    bool lives_with_handle;   /* one of `alive` is for graphs whose death this driver cannot tell */
    bool may_be_capturing;    /* unannounced, and not yet seen to have ended */
    bool has_captured;
    uint64_t capture_id;
    bool has_clients;  /* it has served blocks that are not stream-ordered */
    bool is_announced; /* a capture with it has been announced, and has not ended */
    timeline *keeper;  /* see pool/kept.h; or NULL */
    timeline *origin;  /* of the stream on which that capture was announced, or NULL */
    ARRAY(lane) lanes;
    stamp_set *eager_work; /* on blocks that were then freed in a capture, or NULL */
} graph_use;

/* Owners never share a page. There is one for the memory under no tag, one for each tag, one for
 * each graph pool, and one for all shared blocks. */
typedef struct owner {
    pool *pool;
    account *account;
    struct owner *next;
    bool paused;
    bool saved;              /* paused, and its regions' `saved` tables are complete */
    bool contents_lost;      /* a reset freed the host memory that they were saved in */
    bool ended;              /* its free pages go back at once, and it goes when it is empty */
    unsigned users;          /* calls that have let go of the lock */
    uint64_t smallest_large; /* blocks from this size on go in `large` */
    graph_use graphs;
    arena small, large;
} owner;

/* A run of addresses in an arena: a reservation, or one segment. */
typedef struct region {
    page_table table; /* of a segment, only the start and size */
    /* No hit ends above this. It is the region's end, except under `deterministic`. */
    uint64_t frontier;
    arena *arena;
    block *lowest;
    size_t id;    /* its place in the pool's `regions` */
    void **saved; /* while paused: for each slot, where its contents are, or NULL */

    segment segment;
    block *loan;         /* or else: the part of the reserved segment that it is */
    bool is_reservation; /* the segment that `fixed` or `prealloc` took */
    bool touched;        /* with `free_since`, as for a page */
    uint64_t free_since;
} region;

typedef struct announcement {
    CUstream stream;
    uint64_t thread;
    timeline *timeline; /* of which it is a user */
    owner *graph_pool;  /* or NULL */
    bool was_matched;   /* with its capture */
} announcement;

/* See pool/device_wait.h for these two. */
typedef struct device_wait {
    ARRAY(stamp) ended; /* the epochs that it finishes */
    unsigned peer_count;
} device_wait;

typedef struct watcher {
    atomic_bool is_running; /* also read with no lock, at exit */
    uint64_t began_at;
    uint64_t barred_until; /* since NCCL was found at work */
    /* While it runs, its thread alone touches these. */
    device_wait wait;
    host_chunk *surplus;
} watcher;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps cache lines apart */
struct pool {
    /* RANK_POOL. Guards this struct and all that it reaches, except where a type says otherwise. */
    lock lock;
    bool over_limit; /* the limit was lowered below `held`, so every request must be weighed */
    bool dormant;    /* nobody ticks, and the caches are closed, so the next call must `wake` */
    bool deterministic;
    bool one_arena;     /* plain has a reservation, which is one segment, so all must share it */
    bool in_transition; /* a pause, a resume or an export is under way */
    bool reservation_is_owed; /* it was given up other than by a trim, and is not yet back */
    bool trim_is_pending;     /* one that could not wait has left memory that no fence covers */
    pthread_t transition_thread;
    block_index index;
    ARRAY(region *) regions; /* by a block's `region`; some are NULL */
    size_t first_region_gap; /* none is NULL below this */
    unsigned host_waiters;
    watcher watcher;
    unsigned segments_leaving; /* out of the heap, but held: they are freed without the lock */
    uint64_t host_waits, failures;
    uint64_t stalling_frees; /* calls of cuMemFree, which waits for the GPU */
    uint64_t uses_at_last_tick, ticks_since_thorough;
    uint64_t small_page, large_page, largest_region;
    const char *policy_reason;
    void (*wake)(void);
    pages pages;

    owner *owners; /* a list, newest first */
    arena *arenas; /* a list of all of theirs */
    owner *shared; /* made when first needed: `small` is the shareable arena, `large` the stable */
    uint64_t graph_pools_made;
    ARRAY(announcement) announcements;
    bool has_unannounced_captures; /* some owner `may_be_capturing` */
    host_chunk *host_chunks;

    /* Caches read these without the lock, so they keep clear of what is written all the time. */
    _Alignas(CACHE_LINE) usage usage;
    _Alignas(CACHE_LINE) _Atomic(cache *) caches[MAX_TIMELINES]; /* by timeline; set once */
    account *accounts[MAX_ACCOUNTS];                             /* by number; set once */
    unsigned account_count;
    _Alignas(CACHE_LINE) account untagged;

    _Alignas(CACHE_LINE) block_store store;
    streams streams;
};

/* One allocation on its way. */
typedef struct request {
    account *account;
    arena *arena;
    timeline *timeline; /* a lane, if it is made in a capture */
    /* It is made in a capture, or on the legacy stream beside one. Its stream cannot be made to
     * wait, and the pages that it is brought must have finished. */
    bool cannot_wait;
    bool has_waited_for_device;
    uint64_t requested;
    uint64_t size, alignment; /* multiples of BLOCK_ALIGNMENT */
    uint64_t card_overstates; /* bytes that the card reported free, and then did not give */
    uint64_t capacity;        /* what the limit and the card let the pool hold, if that was asked */
    bool near_headroom;       /* serving it may have left the card less than the headroom */
} request;

/* What a free block must hold for the request to fit in it however it is aligned. */
static inline uint64_t request_padded_size(const request *wanted) {
    return wanted->size + wanted->alignment - BLOCK_ALIGNMENT;
}

/* A block that is not stream-ordered may be used first on any stream, which a wait on the GPU by
 * the requester's stream would not hold back. So the host must have seen all others' work on it
 * end. */
static inline bool request_needs_finished_memory(const request *wanted) {
    return wanted->timeline->is_device_wide;
}

static inline bool pool_has_vmm(const pool *self) {
    return self->pages.card.has_vmm;
}

/* NULL for the memory under no tag. Unlike a look at its number, the compiler can often tell. */
static inline account *account_if_tag(const pool *self, account *payer) {
    return payer == &self->untagged ? NULL : payer;
}

static inline arena *arena_for(owner *home, uint64_t size) {
    return size < home->smallest_large ? &home->small : &home->large;
}

/* A frozen owner's pages stay where they are, free or not. */
static inline bool owner_is_frozen(const owner *self) {
    return self->paused || self->graphs.alive || self->graphs.eager_work;
}

/* While a pool's graphs live, what a client has freed there stays its stream's, finished or not:
 * graphs that were captured on different streams may run in any order. */
static inline bool stays_with_timeline(const arena *home, const timeline *line) {
    return line->is_device_wide && home->owner->graphs.alive;
}

static inline region *region_of(const pool *self, const block *item) {
    return self->regions.items[item->region];
}

static inline heap *heap_of(const pool *self, const block *item) {
    return &region_of(self, item)->arena->heap;
}

static inline owner *owner_of(const region *self) {
    return self->arena->owner;
}

static inline bool region_has_pages(const region *self) {
    return self->table.mapped != NULL;
}

static inline uint64_t region_end(const region *self) {
    return self->table.start + self->table.size;
}

/* Iteration: `for (region *r = next_region(self, NULL); r; r = next_region(self, r))`. */
static inline region *next_region(const pool *self, const region *previous) {
    for (size_t id = previous ? previous->id + 1 : 0; id < self->regions.count; id++) {
        count_step();
        if (self->regions.items[id])
            return self->regions.items[id];
    }
    return NULL;
}

static inline cache *cache_of(const pool *self, unsigned timeline_number) {
    return atomic_load_explicit(&self->caches[timeline_number], memory_order_acquire);
}

static inline void withdraw_announcement(pool *self, announcement *ended) {
    if (ended->graph_pool)
        ended->graph_pool->graphs.is_announced = false;
    ended->timeline->users--;
    *ended = self->announcements.items[--self->announcements.count];
    self->streams.captures_announced--;
}

/* Call after `held` or the limit has changed. */
static inline void pool_review_limit(pool *self) {
    self->over_limit = self->pages.budget.held > self->pages.budget.limit;
}

/* Call after anything that may give the background thread work. */
static inline void pool_stay_awake(pool *self) {
    if (UNLIKELY(self->dormant)) {
        self->dormant = false;
        self->wake();
    }
}

#endif
