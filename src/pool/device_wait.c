#include "pool/device_wait.h"

#include "base/clock.h"
#include "base/thread.h"
#include "pool/settle.h"

#include <stdlib.h>

#define WATCHERS_MOMENT (200 * MILLISECOND)
#define NCCL_RECHECK (10 * SECOND)

/* The driver cannot tell which of a context's work uses pinned memory, so it waits for all of it
 * before it frees any. */
static sluice_status free_some_pinned_memory(failure *why) {
    host_chunk *chunk = NULL;
    TRY(host_chunk_create(&chunk, 1, why));
    sluice_status status = CUDA_STATUS(why, cuMemFreeHost, chunk->memory);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuMemFreeHost, chunk->memory);
    host_chunks_forget(&chunk);
    return status;
}

static sluice_status wait_in(CUcontext context, failure *why) {
    driver_scope scope;
    TRY(driver_enter(&scope, context, why));
    sluice_status status = free_some_pinned_memory(why);
    driver_leave(&scope);
    return status;
}

/* Without the lock. A peer's streams may read a block as freely as the device's own. Peers are only
 * ever added, so the first `peer_count` hold still. */
static sluice_status wait_for_card(const card *gpu, unsigned peer_count, failure *why) {
    TRY(wait_in(gpu->context, why));
    for (const peer *each = gpu->peers; each < gpu->peers + peer_count; each++) {
        unsigned flags = 0;
        int is_active = 0;
        TRY(CUDA_STATUS(why, cuDevicePrimaryCtxGetState, each->device, &flags, &is_active));
        if (is_active)
            TRY(wait_in(each->context, why));
    }
    return SLUICE_OK;
}

/* Ends the epochs that the wait will finish, and lists them. False if host memory ran out. */
static bool begin_wait(pool *self, device_wait *wait) {
    wait->peer_count = self->streams.anywhere ? self->tier.card.peer_count : 0;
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

/* After a failure the next tick tries again, and the program's own next call meets the error. */
static void *watch(void *argument) {
    pool *self = argument;
    watcher *job = &self->watcher;
    (void)pthread_setname_np(pthread_self(), "sluice-watcher");
    failure ignored;
    sluice_status status = wait_for_card(&self->tier.card, job->wait.peer_count, &ignored);
    driver_scope scope;
    if (job->surplus && driver_enter(&scope, self->tier.card.context, &ignored) == SLUICE_OK) {
        host_chunks_destroy(job->surplus);
        driver_leave(&scope);
    } else {
        host_chunks_forget(&job->surplus);
    }
    lock_acquire(&self->lock);
    if (status == SLUICE_OK)
        end_wait(self, &job->wait);
    atomic_store(&job->is_running, false);
    lock_release(&self->lock);
    return NULL;
}

static bool start_watcher(pool *self, host_chunk *surplus) {
    watcher *job = &self->watcher;
    job->surplus = surplus;
    pthread_t thread;
    if (!begin_wait(self, &job->wait) || thread_start(&thread, watch, self) != 0)
        return false;
    pthread_detach(thread);
    atomic_store(&job->is_running, true);
    job->began_at = clock_now();
    return true;
}

static void await_watcher(pool *self, uint64_t deadline) {
    while (pool_is_watching(self) && clock_now() < deadline) {
        lock_release(&self->lock);
        clock_sleep(100 * MICROSECOND);
        lock_acquire(&self->lock);
    }
}

static void put_back(pool *self, host_chunk *list) {
    host_chunk **end = &self->host_chunks;
    while (*end)
        end = &(*end)->next;
    *end = list;
}

/* A receive on one of NCCL's streams, which Sluice does not know, may end only after the program's
 * next launch, and a wait for the device blocks that launch. PyTorch keeps threads named after NCCL
 * for as long as it has such a process group. */
static bool may_await_other_ranks(watcher *job) {
    uint64_t now = clock_policy_now();
    if (now >= job->barred_until && any_thread_is_named("nccl"))
        job->barred_until = now + NCCL_RECHECK;
    return now < job->barred_until;
}

/* The program may destroy another context at any time, so that is entered only in its own calls. */
sluice_status watch_device_if_idle(pool *self, host_chunk *surplus, failure *why) {
    bool are_idle = false;
    sluice_status status = pool_is_watching(self) || self->streams.other_contexts.count
                               ? SLUICE_OK
                               : streams_are_idle(&self->streams, &are_idle, why);
    if (status != SLUICE_OK || !are_idle || may_await_other_ranks(&self->watcher) ||
        !start_watcher(self, surplus))
        put_back(self, surplus);
    await_watcher(self,
                  max_u64(self->watcher.began_at + WATCHERS_MOMENT, clock_now() + MILLISECOND));
    return status;
}

/* From the last down, since one that has died is replaced by the last while the lock is let go. */
static sluice_status wait_for_other_contexts(pool *self, failure *why) {
    sluice_status status = SLUICE_OK;
    for (size_t left = self->streams.other_contexts.count; status == SLUICE_OK && left > 0;
         left--) {
        owned_forget_dead_contexts(&self->streams);
        if (left > self->streams.other_contexts.count)
            continue;
        CUcontext other = self->streams.other_contexts.items[left - 1].context;
        lock_release(&self->lock);
        status = wait_in(other, why);
        lock_acquire(&self->lock);
    }
    return status;
}

sluice_status wait_for_device(pool *self, failure *why) {
    device_wait wait = {0};
    if (!begin_wait(self, &wait))
        return FAIL_HOST_MEMORY(why);
    lock_release(&self->lock);
    sluice_status status = wait_for_card(&self->tier.card, wait.peer_count, why);
    lock_acquire(&self->lock);
    if (status == SLUICE_OK)
        status = wait_for_other_contexts(self, why);
    if (status == SLUICE_OK)
        end_wait(self, &wait);
    free(wait.ended.items);
    await_watcher(self, clock_now() + WATCHERS_MOMENT); /* the caller may go on to a reset */
    return status;
}

/* Work before an unannounced capture is rarely what a request lacks, so it gets its turn last. */
bool is_wait_for_device_due(const pool *self) {
    if (!streams_have_unfenceable_work(&self->streams))
        return false;
    return self->streams.anywhere || !is_anything_under_way(self);
}
