#include "pool/device_wait.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "driver/empty_module.h"
#include "order/context_fence.h"
#include "order/hidden_contexts.h"
#include "order/other_contexts.h"
#include "pool/context.h"
#include "pool/settle.h"

#include <stdlib.h>

#define WATCHERS_MOMENT (200 * MILLISECOND)
#define LONGEST_UNLOAD_WHEN_IDLE (2 * MILLISECOND)

enum { FILL_STOCK_AT = 24, RATION_STOCK_BELOW = 16 };

/* By device, since a watcher waits in a peer's context with that pool's modules. */
static _Atomic(pool *) started_pools[MAX_DEVICES];

/* ---- The stock of modules ---- */

/* A device that is never idle gives no chance to load. So the last modules are used at intervals
 * that double, and one is left for when the work ends. */
static void ration(module_stock *stock) {
    uint64_t from = stock->count ? 0 : UINT64_MAX;
    if (stock->count && stock->count < RATION_STOCK_BELOW)
        from = clock_policy_now() + (SECOND << (RATION_STOCK_BELOW - stock->count));
    atomic_store(&stock->usable_from, from);
}

static bool is_stock_low(const module_stock *stock) {
    return stock->count <= FILL_STOCK_AT && !stock->is_loading;
}

/* In a driver scope. It lets go of the lock, since each load waits for the device. */
static sluice_status fill_stock_if_low(pool *self, failure *why) {
    module_stock *stock = &self->watcher.stock;
    if (!is_stock_low(stock))
        return SLUICE_OK;
    stock->is_loading = true;
    stock->was_tried = true;
    unsigned resets = self->tier.card.resets;
    unsigned wanted = MODULES_IN_FULL_STOCK - stock->count;
    bool is_checked = stock->is_checked;
    lock_release(&self->lock);

    sluice_status status = is_checked ? SLUICE_OK : empty_module_check_unload(why);
    is_checked = status == SLUICE_OK;
    CUmodule loaded[MODULES_IN_FULL_STOCK];
    unsigned count = 0;
    while (status == SLUICE_OK && count < wanted) {
        status = empty_module_load(&loaded[count], why);
        count += status == SLUICE_OK;
    }

    lock_acquire(&self->lock);
    stock->is_loading = false;
    stock->is_checked = is_checked;
    if (self->tier.card.resets != resets)
        return status;
    while (count > 0)
        stock->modules[stock->count++] = loaded[--count];
    ration(stock);
    return status;
}

static sluice_status restock(pool *self, failure *why) {
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    return pool_leave_and_unlock(self, &scope, fill_stock_if_low(self, why));
}

static bool is_known_to_be_busy(pool *self, CUstream stream) {
    failure ignored;
    bool are_idle = false;
    int capture = CU_STREAM_CAPTURE_STATUS_NONE; /* a query would ruin one */
    return streams_are_idle(&self->streams, &are_idle, &ignored) != SLUICE_OK || !are_idle ||
           CUDA(cuStreamIsCapturing, stream, &capture) != CUDA_SUCCESS ||
           capture != CU_STREAM_CAPTURE_STATUS_NONE || CUDA(cuStreamQuery, stream) != CUDA_SUCCESS;
}

void prepare_watcher(pool *self, CUstream stream) {
    failure why;
    driver_scope scope;
    if (pool_lock_and_enter(self, &scope, &why) != SLUICE_OK)
        return; /* the allocation meets the same error */
    sluice_status status = SLUICE_OK;
    if (is_known_to_be_busy(self, stream)) {
        ration(&self->watcher.stock); /* if it is empty, the watcher now leaves it so */
    } else if (!atomic_exchange(&self->watcher.is_prepared, true)) {
        self->host_waits += is_stock_low(&self->watcher.stock); /* an unknown stream may be busy */
        status = fill_stock_if_low(self, &why);
    }
    if (pool_leave_and_unlock(self, &scope, status) != SLUICE_OK)
        log_message(SLUICE_LOG_WARN,
                    "%s; outside `sluice run`, idle memory of device %d may go back only on a trim",
                    why.message, self->tier.card.ordinal);
}

void register_with_watchers(pool *self) {
    atomic_store(&started_pools[self->tier.card.ordinal], self);
}

/* The pool at place 0, and then those of its peers. One that is still starting is NULL. */
static pool *pool_in_wait(const pool *self, unsigned place) {
    const card *gpu = &self->tier.card;
    return atomic_load(&started_pools[place ? gpu->peers[place - 1].ordinal : gpu->ordinal]);
}

/* Without the lock, right after a wait, when a load is least likely to meet any work. */
static void restock_after(const pool *self, const device_wait *wait) {
    failure ignored; /* the stock only stays low */
    for (unsigned place = 0; place <= wait->peer_count; place++) {
        pool *each = pool_in_wait(self, place);
        if (each && card_is_active(&each->tier.card))
            (void)restock(each, &ignored);
    }
}

/* ---- The two ways to wait ---- */

/* In a driver scope. It lets go of the lock. A program that uses no contract has had no call that
 * fills the stock. So that is done here, and this one wait blocks launches. */
static sluice_status unload_a_module(pool *self, bool *was_idle, failure *why) {
    module_stock *stock = &self->watcher.stock;
    if (!stock->was_tried)
        TRY(fill_stock_if_low(self, why));
    if (!stock->count)
        return FAIL(why, SLUICE_INVALID_STATE, "no module is left to wait with");
    CUmodule module = stock->modules[--stock->count];
    ration(stock);
    lock_release(&self->lock);
    uint64_t began_at = clock_now();
    sluice_status status = CUDA_STATUS(why, cuModuleUnload, module);
    *was_idle &= clock_now() - began_at <= LONGEST_UNLOAD_WHEN_IDLE;
    lock_acquire(&self->lock);
    return status;
}

/* Without the lock. As wait_for_card, but launches go on meanwhile. */
static sluice_status watch_card(const pool *self, unsigned peer_count, bool *was_idle,
                                failure *why) {
    for (unsigned place = 0; place <= peer_count; place++) {
        pool *each = pool_in_wait(self, place);
        unsigned flags = 0;
        int is_active = 0;
        TRY(CUDA_STATUS(why, cuDevicePrimaryCtxGetState, each->tier.card.device, &flags,
                        &is_active));
        if (!is_active)
            continue;
        driver_scope scope;
        TRY(pool_lock_and_enter(each, &scope, why));
        TRY(pool_leave_and_unlock(each, &scope, unload_a_module(each, was_idle, why)));
    }
    return SLUICE_OK;
}

static sluice_status fence_and_poll(CUcontext context, CUevent fence, failure *why) {
    bool was_allowed = false;
    TRY(context_fence_record(context, fence, &was_allowed, why));
    if (!was_allowed)
        return FAIL(why, SLUICE_INVALID_STATE, "a capture may be open");
    CUresult result = CUDA_SUCCESS;
    while ((result = CUDA(cuEventQuery, fence)) == CUDA_ERROR_NOT_READY)
        clock_sleep(MILLISECOND);
    return driver_status(result, "cuEventQuery", why);
}

/* A context that is not a primary one has no stock, so only a context fence lets launches go on. */
static sluice_status watch_context(CUcontext context, failure *why) {
    driver_scope scope;
    TRY(driver_enter(&scope, context, why));
    CUevent fence = NULL;
    sluice_status status = CUDA_STATUS(why, cuEventCreate, &fence, CU_EVENT_DISABLE_TIMING);
    if (status == SLUICE_OK) {
        status = fence_and_poll(context, fence, why);
        CUDA_CLEAN_UP(cuEventDestroy_v2, fence);
    }
    driver_leave(&scope);
    return status;
}

/* The driver cannot tell which of a context's work uses pinned memory, so it waits for all of it
 * before it frees any. */
static sluice_status free_some_pinned_memory(failure *why) {
    lock_check_none_held();
    void *memory = NULL;
    sluice_status status = CUDA_STATUS(why, cuMemHostAlloc, &memory, 1, 0);
    if (status == SLUICE_OUT_OF_MEMORY)
        return FAIL_HOST_MEMORY(why);
    TRY(status);
    status = CUDA_STATUS(why, cuMemFreeHost, memory);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuMemFreeHost, memory);
    return status;
}

sluice_status wait_for_context(CUcontext context, failure *why) {
    driver_scope scope;
    TRY(driver_enter(&scope, context, why));
    sluice_status status = free_some_pinned_memory(why);
    driver_leave(&scope);
    return status;
}

/* Without the lock. A peer's streams may read a block as freely as the device's own. Peers are only
 * ever added, so the first `peer_count` hold still. */
static sluice_status wait_for_card(const card *gpu, unsigned peer_count, failure *why) {
    TRY(wait_for_context(gpu->context, why));
    for (const peer *each = gpu->peers; each < gpu->peers + peer_count; each++) {
        unsigned flags = 0;
        int is_active = 0;
        TRY(CUDA_STATUS(why, cuDevicePrimaryCtxGetState, each->device, &flags, &is_active));
        if (is_active)
            TRY(wait_for_context(each->context, why));
    }
    return SLUICE_OK;
}

static unsigned peers_to_wait_for(const pool *self) {
    return self->streams.anywhere ? self->tier.card.peer_count : 0;
}

/* Ends the epochs that the wait will finish, and lists them. False if host memory ran out. */
static bool begin_wait(pool *self, device_wait *wait) {
    wait->peer_count = peers_to_wait_for(self);
    wait->reading_devices = streams_reading_devices(&self->streams);
    wait->ended.count = 0;
    if (!ARRAY_RESERVE(&wait->ended, self->streams.count))
        return false;
    for (unsigned number = 1; number <= self->streams.count; number++) {
        timeline *line = self->streams.timelines[number];
        if (!line->foreign_context && !timeline_is_lane(line))
            wait->ended.items[wait->ended.count++] = timeline_end_epoch(line);
    }
    return true;
}

static void end_wait(pool *self, const device_wait *wait) {
    for (size_t i = 0; i < wait->ended.count; i++)
        timeline_declare_finished(streams_timeline_of(&self->streams, wait->ended.items[i]),
                                  wait->ended.items[i]);
}

/* ---- The watcher ---- */

/* Where context fences are allowed, the preload library also sees each context's end. Elsewhere the
 * program may destroy one at any time, so that is entered only in its own calls. */
static bool can_watch_other_contexts(uint64_t devices) {
    return !other_contexts_exist(devices) || context_fences_are_allowed();
}

static sluice_status watch_other_contexts(uint64_t devices, failure *why) {
    if (!other_contexts_exist(devices))
        return SLUICE_OK;
    if (!context_fences_are_allowed())
        return FAIL(why, SLUICE_INVALID_STATE, "a context has been made since the wait began");
    return other_contexts_visit(devices, watch_context, why);
}

/* After a failure the next tick tries again, and the program's own next call meets the error. */
static void *watch(void *argument) {
    pool *self = argument;
    watcher *job = &self->watcher;
    (void)pthread_setname_np(pthread_self(), "sluice-watcher");
    failure ignored;
    bool was_idle = true;
    sluice_status status = hidden_contexts_rule_out(job->wait.reading_devices, &ignored);
    if (status == SLUICE_OK)
        status = watch_card(self, job->wait.peer_count, &was_idle, &ignored);
    /* That blocks launches. After a longer wait, a kernel may have begun to spin during it. */
    if (status == SLUICE_OK && was_idle)
        restock_after(self, &job->wait);
    if (status == SLUICE_OK)
        status = watch_other_contexts(job->wait.reading_devices, &ignored);
    lock_acquire(&self->lock);
    if (status == SLUICE_OK)
        end_wait(self, &job->wait);
    atomic_store(&job->is_running, false);
    lock_release(&self->lock);
    return NULL;
}

static void start_watcher(pool *self) {
    watcher *job = &self->watcher;
    if (!begin_wait(self, &job->wait) || thread_start_detached(NULL, watch, self) != 0)
        return;
    atomic_store(&job->is_running, true);
    job->began_at = clock_now();
}

static void await_watcher(pool *self, uint64_t deadline) {
    while (pool_is_watching(self) && clock_now() < deadline) {
        lock_release(&self->lock);
        clock_sleep(100 * MICROSECOND);
        lock_acquire(&self->lock);
    }
}

/* The first load blocks launches, so it must not meet a kernel that spins until a later one. While
 * the program has a live block, it may well be running kernels on streams that Sluice does not
 * know. */
static bool has_modules_for_wait(const pool *self) {
    if (!atomic_load(&self->watcher.stock.was_tried) && self->index.count)
        return false;
    for (unsigned place = 0; place <= peers_to_wait_for(self); place++) {
        pool *each = pool_in_wait(self, place);
        if (!each || clock_policy_now() < atomic_load(&each->watcher.stock.usable_from))
            return false;
        if (place && !atomic_load(&each->watcher.stock.was_tried) &&
            card_is_active(&each->tier.card))
            return false;
    }
    return true;
}

sluice_status watch_device_if_idle(pool *self, failure *why) {
    bool are_idle = false;
    sluice_status status =
        !pool_is_watching(self) && can_watch_other_contexts(streams_reading_devices(&self->streams))
            ? streams_are_idle(&self->streams, &are_idle, why)
            : SLUICE_OK;
    if (status == SLUICE_OK && are_idle && has_modules_for_wait(self))
        start_watcher(self);
    await_watcher(self,
                  max_u64(self->watcher.began_at + WATCHERS_MOMENT, clock_now() + MILLISECOND));
    return status;
}

/* ---- The program's own waits ---- */

sluice_status wait_for_device(pool *self, failure *why) {
    device_wait wait = {0};
    if (!begin_wait(self, &wait))
        return FAIL_HOST_MEMORY(why);
    lock_release(&self->lock);
    sluice_status status = wait_for_card(&self->tier.card, wait.peer_count, why);
    if (status == SLUICE_OK)
        restock_after(self, &wait);
    if (status == SLUICE_OK)
        status = hidden_contexts_wait(wait.reading_devices, self->tier.card.context, why);
    if (status == SLUICE_OK)
        status = other_contexts_visit(wait.reading_devices, wait_for_context, why);
    lock_acquire(&self->lock);
    if (status == SLUICE_OK)
        end_wait(self, &wait);
    free(wait.ended.items);
    await_watcher(self, clock_now() + WATCHERS_MOMENT); /* the caller may go on to a reset */
    return status;
}

void wait_and_forget_context(pool *self, CUcontext context) {
    lock_acquire(&self->lock);
    bool is_known = streams_know_context(&self->streams, context);
    lock_release(&self->lock);
    if (!is_known)
        return;
    failure ignored; /* after a fault, no work is left to wait for */
    (void)wait_for_context(context, &ignored);
    lock_acquire(&self->lock);
    streams_forget_context(&self->streams, context);
    pool_stay_awake(self); /* its pages may now go back unasked */
    lock_release(&self->lock);
}

/* Work before an unannounced capture is rarely what a request lacks, so it gets its turn last. */
bool is_wait_for_device_due(const pool *self) {
    if (!streams_have_unfenceable_work(&self->streams))
        return false;
    return self->streams.anywhere || !is_anything_under_way(self);
}
