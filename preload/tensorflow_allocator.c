#include "tensorflow_allocator.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/size.h"
#include "messages.h"
#include "method_table.h"
#include "old_tensorflow.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* How long the default allocator waits for other threads to free something. */
#define PATIENCE (10 * SECOND)

/* TensorFlow 2.5's absl::optional<AllocatorStats>. */
typedef struct old_statistics {
    bool is_present;
    uint64_t allocations, in_use, peak, largest;
    bool has_limit;
    uint64_t limit;
    uint64_t unused[5];
} old_statistics;

typedef struct live_block {
    uint64_t address, size;
} live_block;

/* It lasts as long as the process, as the allocator does. */
typedef struct account {
    method_table table; /* first, so that the allocator leads here */
    logical_device device;
    bool is_stream_ordered;
    void *(*own_allocate)(void *allocator, size_t alignment, size_t size);
    void (*own_free)(void *allocator, void *ptr);
    void (*own_set_stream)(void *allocator, void *stream);
    _Atomic uint64_t frees;
    pthread_mutex_t stream_mutex; /* guards `stream`, and ranks just before `mutex` */
    void *stream;
    /* Guards what follows. The allocator is called under it, so it ranks before Sluice's locks. */
    pthread_mutex_t mutex;
    map blocks; /* of live_block */
    old_statistics counted;
} account;

static account *account_of(const void *allocator) {
    return (account *)method_table_of(allocator);
}

/* ---- The books ---- */

static void count_block(account *self, void *ptr, uint64_t size) {
    if (!map_put(&self->blocks, &(live_block){(uintptr_t)ptr, size}, sizeof(live_block)))
        return;
    self->counted.allocations++;
    self->counted.in_use += size;
    self->counted.peak = max_u64(self->counted.peak, self->counted.in_use);
    self->counted.largest = max_u64(self->counted.largest, size);
}

static void forget_block(account *self, void *ptr) {
    live_block *block = map_find(&self->blocks, (uintptr_t)ptr);
    if (!block)
        return;
    self->counted.in_use -= block->size;
    map_remove(&self->blocks, block);
}

/* ---- Allocating ---- */

typedef struct attempt {
    void *ptr;
    bool is_over_limit;
    uint64_t in_use, frees; /* just before it */
} attempt;

static attempt try_once(void *allocator, size_t alignment, size_t size) {
    account *self = account_of(allocator);
    pthread_mutex_lock(&self->mutex);
    attempt made = {.in_use = self->counted.in_use, .frees = atomic_load(&self->frees)};
    made.is_over_limit = self->device.is_limited && size > excess(self->device.size, made.in_use);
    if (!made.is_over_limit)
        made.ptr = self->own_allocate(allocator, alignment, size);
    if (made.ptr)
        count_block(self, made.ptr, size);
    pthread_mutex_unlock(&self->mutex);
    return made;
}

static bool may_fit_later(const account *self, const attempt *last, size_t size) {
    return size > 0 && last->in_use > 0 && !(self->device.is_limited && size > self->device.size);
}

/* TensorFlow frees a tensor that a copy has used on a thread of its own, some time after the
 * program has dropped it. The pauses double because the allocator logs much at every failure. */
static void *allocate_patiently(void *allocator, size_t alignment, size_t size) {
    account *self = account_of(allocator);
    attempt last = try_once(allocator, alignment, size);
    for (uint64_t waited = 0; !last.ptr && may_fit_later(self, &last, size) && waited < PATIENCE;) {
        uint64_t pause = min_u64(max_u64(waited, MILLISECOND), SECOND / 2);
        clock_sleep(pause);
        waited += pause;
        if (atomic_load(&self->frees) != last.frees)
            last = try_once(allocator, alignment, size);
    }
    if (last.is_over_limit)
        say(SLUICE_LOG_WARN,
            "TensorFlow's GPU:%d is out of memory: it asked for %s with %s in use, and the program "
            "has limited it to %s",
            self->device.number, size_text(size).text, size_text(last.in_use).text,
            size_text(self->device.size).text);
    return last.ptr;
}

/* The flag begins AllocationAttributes. It is off for scratch that an operation can do without. */
static void *allocate_with_attributes(void *allocator, size_t alignment, size_t size,
                                      const bool *retry_on_failure) {
    return *retry_on_failure ? allocate_patiently(allocator, alignment, size)
                             : try_once(allocator, alignment, size).ptr;
}

/* Older stream-ordered allocators forget a block only after they have freed it, when another
 * thread may have been given its address, so they need the lock. cuMemFree waits for the GPU. */
static void deallocate(void *allocator, void *ptr) {
    account *self = account_of(allocator);
    pthread_mutex_lock(&self->mutex);
    forget_block(self, ptr);
    if (self->is_stream_ordered)
        self->own_free(allocator, ptr);
    pthread_mutex_unlock(&self->mutex);
    if (!self->is_stream_ordered)
        self->own_free(allocator, ptr);
    atomic_fetch_add(&self->frees, 1);
}

/* ---- The other methods ---- */

/* Every session gives the stream again. From 2.7 to 2.10 the allocator aborts at that, and later
 * ones preallocate again. */
static void set_stream_once(void *allocator, void *stream) {
    account *self = account_of(allocator);
    pthread_mutex_lock(&self->stream_mutex);
    if (self->stream != stream)
        self->own_set_stream(allocator, stream);
    self->stream = stream;
    pthread_mutex_unlock(&self->stream_mutex);
}

static old_statistics get_old_statistics(void *allocator) {
    account *self = account_of(allocator);
    pthread_mutex_lock(&self->mutex);
    old_statistics counted = self->counted;
    pthread_mutex_unlock(&self->mutex);
    return counted;
}

/* ---- Putting them in place ---- */

/* Gives the method that was there, or NULL if there is none of that name. */
static void *replace(method_table *table, const char *name, void *function) {
    void **method = method_table_find(table, name);
    void *own = method ? *method : NULL;
    if (method)
        *method = function;
    return own;
}

static bool replace_methods(account *self) {
    method_table *table = &self->table;
    self->is_stream_ordered = strstr(table->symbol, "GpuCudaMallocAsyncAllocator") != NULL;
    if (!self->is_stream_ordered &&
        !(old_tensorflow_is_present() && strstr(table->symbol, "GPUcudaMallocAllocator")))
        return false;
    void **allocate = method_table_find(table, "11AllocateRawEmm");
    self->own_free = replace(table, "13DeallocateRawEPv", deallocate);
    if (!allocate || !self->own_free)
        return false;
    self->own_allocate = allocate[0];
    allocate[0] = allocate_patiently;
    allocate[1] = allocate_with_attributes; /* an inline method, which need not have a symbol */
    if (self->is_stream_ordered)
        self->own_set_stream = replace(table, "SetStream", set_stream_once);
    else
        (void)replace(table, "8GetStatsEv", get_old_statistics);
    return true;
}

void tensorflow_allocator_complete(void *allocator, logical_device device) {
    account *self = calloc(1, sizeof *self);
    if (!self || !method_table_copy(allocator, &self->table) || !replace_methods(self)) {
        free(self);
        return;
    }
    self->device = device;
    self->counted = (old_statistics){.is_present = true, .has_limit = true, .limit = device.size};
    pthread_mutex_init(&self->stream_mutex, NULL);
    pthread_mutex_init(&self->mutex, NULL);
    method_table_give(&self->table, allocator);
    if (device.is_limited)
        say(SLUICE_LOG_INFO, "the program limits TensorFlow's GPU:%d to %s", device.number,
            size_text(device.size).text);
}
