/* A mutex that costs one atomic instruction when it is free; a pthread mutex costs two, which is a
 * third of a hit. */
#ifndef SLUICE_BASE_LOCK_H
#define SLUICE_BASE_LOCK_H

#include "base/check.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Locks are taken in this order. Checked builds enforce it. */
typedef enum lock_rank {
    RANK_PROCESS,
    RANK_POOL,
    RANK_CACHE, /* several may be held, but only under their pool's lock */
    RANK_TABLE, /* of imports, blocks under `check`, context fences and other contexts */
    RANK_LOG,
    RANK_COUNT
} lock_rank;

typedef struct lock {
    _Atomic uint32_t taken;
    atomic_bool has_sleepers;
    uint8_t rank;
} lock;

__attribute__((cold, noinline)) void lock_acquire_contended(lock *self);
__attribute__((cold, noinline)) void lock_wake_sleepers(lock *self);

/* For the holder, in long work: lets go for a moment. */
void lock_yield(lock *self);

#ifdef SLUICE_CHECKED
void lock_note_acquire(const lock *self);
void lock_note_release(const lock *self);
/* For the places that wait for the GPU or call the user. */
void lock_check_none_held(void);
#else
#define lock_note_acquire(self) ((void)0)
#define lock_note_release(self) ((void)0)
#define lock_check_none_held() ((void)0)
#endif

static inline void lock_acquire(lock *self) {
    lock_note_acquire(self);
    if (UNLIKELY(atomic_exchange_explicit(&self->taken, 1, memory_order_acquire)))
        lock_acquire_contended(self);
}

static inline bool lock_is_taken(const lock *self) {
    return atomic_load(&self->taken);
}

static inline bool lock_is_awaited(const lock *self) {
    return atomic_load_explicit(&self->has_sleepers, memory_order_relaxed);
}

static inline void lock_release(lock *self) {
    lock_note_release(self);
    atomic_store_explicit(&self->taken, 0, memory_order_release);
    if (UNLIKELY(atomic_load_explicit(&self->has_sleepers, memory_order_relaxed)))
        lock_wake_sleepers(self);
}

#endif
