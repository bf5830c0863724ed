#include "pool/device_wait.h"

#include "base/clock.h"
#include "base/thread.h"
#include "driver/context_wait.h"
#include "pool/settle.h"

#include <stdlib.h>

/* Each wait costs the driver some time, so misses in quick succession share one. */
#define TIME_BETWEEN_WATCHES (2 * MILLISECOND)
#define RELEASE_PATIENCE (200 * MILLISECOND)

/* Ends the epochs that a wait will finish, and lists them. False if host memory ran out. */
static bool begin_wait(pool *self, stamp_list *ended) {
    ended->count = 0;
    if (!ARRAY_RESERVE(ended, self->streams.count))
        return false;
    for (unsigned number = 1; number <= self->streams.count; number++) {
        timeline *line = self->streams.timelines[number];
        if (!line->foreign_context && !timeline_is_lane(line))
            ended->items[ended->count++] = timeline_end_epoch(line);
    }
    return true;
}

static void end_wait(pool *self, const stamp_list *ended, sluice_status status) {
    for (size_t i = 0; status == SLUICE_OK && i < ended->count; i++)
        timeline_declare_finished(streams_timeline_of(&self->streams, ended->items[i]),
                                  ended->items[i]);
    self->watcher.has_failed = status != SLUICE_OK;
}

typedef sluice_status context_wait(failure *why);

static sluice_status wait_in(CUcontext context, context_wait *wait, failure *why) {
    driver_scope scope;
    TRY(driver_enter(&scope, context, why));
    sluice_status status = wait(why);
    driver_leave(&scope);
    return status;
}

/* A peer's streams may read a block as freely as the device's own. */
static unsigned peers_to_wait_for(const pool *self) {
    return self->streams.anywhere ? self->pages.card.peer_count : 0;
}

/* Without the lock. Peers are only ever added, so the first `peer_count` hold still. */
static sluice_status wait_for_card(const card *gpu, unsigned peer_count, context_wait *wait,
                                   failure *why) {
    TRY(wait_in(gpu->context, wait, why));
    for (const peer *each = gpu->peers; each < gpu->peers + peer_count; each++) {
        unsigned flags = 0;
        int is_active = 0;
        TRY(CUDA_STATUS(why, cuDevicePrimaryCtxGetState, each->device, &flags, &is_active));
        if (is_active)
            TRY(wait_in(each->context, wait, why));
    }
    return SLUICE_OK;
}

/* Whoever needs the wait makes it again after a failure, and so meets the error itself. */
static void *watch(void *argument) {
    pool *self = argument;
    watcher *job = &self->watcher;
    (void)pthread_setname_np(pthread_self(), "sluice-watcher");
    failure ignored;
    context_wait *wait =
        job->blocks_launches ? context_wait_blocking_launches : context_wait_beside_launches;
    sluice_status status = wait_for_card(&self->pages.card, job->peer_count, wait, &ignored);
    driver_scope scope;
    if (job->surplus && driver_enter(&scope, self->pages.card.context, &ignored) == SLUICE_OK) {
        host_chunks_destroy(job->surplus);
        driver_leave(&scope);
    } else {
        host_chunks_forget(&job->surplus);
    }
    lock_acquire(&self->lock);
    end_wait(self, &job->ended, status);
    if (status == SLUICE_OK)
        job->last_success = job->waits_begun;
    atomic_store(&job->is_running, false);
    lock_release(&self->lock);
    return NULL;
}

static bool start_watcher(pool *self, bool blocks_launches, host_chunk *surplus) {
    watcher *job = &self->watcher;
    job->blocks_launches = blocks_launches;
    job->surplus = surplus;
    job->peer_count = peers_to_wait_for(self);
    pthread_t thread;
    job->has_failed = !begin_wait(self, &job->ended) || thread_start(&thread, watch, self) != 0;
    if (job->has_failed)
        return false;
    pthread_detach(thread);
    atomic_store(&job->is_running, true);
    job->waits_begun++;
    job->began_at = clock_now();
    return true;
}

static bool is_watching(const pool *self) {
    return atomic_load(&self->watcher.is_running);
}

/* The program may destroy another context at any time, so that is entered only in its own calls. */
static bool can_watch_freely(const pool *self) {
    return !self->streams.other_contexts.count && !self->watcher.has_failed &&
           context_can_wait_beside_launches();
}

void watch_device(pool *self) {
    if (self->streams.anywhere && !is_watching(self) &&
        streams_have_unfenceable_work(&self->streams) && can_watch_freely(self) &&
        (self->host_waiters || clock_now() - self->watcher.began_at >= TIME_BETWEEN_WATCHES))
        (void)start_watcher(self, false, NULL);
}

static void put_back(pool *self, host_chunk *list) {
    host_chunk **end = &self->host_chunks;
    while (*end)
        end = &(*end)->next;
    *end = list;
}

sluice_status watch_device_for_release(pool *self, host_chunk *surplus, failure *why) {
    bool is_free = can_watch_freely(self);
    bool may_start = !is_watching(self) && !self->streams.other_contexts.count;
    bool are_idle = false;
    sluice_status status = may_start && (!is_free || surplus)
                               ? streams_are_idle(&self->streams, &are_idle, why)
                               : SLUICE_OK;
    if (status != SLUICE_OK || !are_idle || !start_watcher(self, !is_free, surplus))
        put_back(self, surplus);
    TRY(status);
    if (may_start && is_free && !are_idle && streams_have_unfenceable_work(&self->streams))
        (void)start_watcher(self, false, NULL);
    uint64_t deadline =
        max_u64(self->watcher.began_at + RELEASE_PATIENCE, clock_now() + MILLISECOND);
    while (is_watching(self) && clock_now() < deadline) {
        lock_release(&self->lock);
        clock_sleep(100 * MICROSECOND);
        lock_acquire(&self->lock);
    }
    return SLUICE_OK;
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
        status = wait_in(other, context_wait_blocking_launches, why);
        lock_acquire(&self->lock);
    }
    return status;
}

static sluice_status wait_on_this_thread(pool *self, failure *why) {
    stamp_list ended = {0};
    if (!begin_wait(self, &ended))
        return FAIL_HOST_MEMORY(why);
    unsigned peer_count = peers_to_wait_for(self);
    lock_release(&self->lock);
    sluice_status status =
        wait_for_card(&self->pages.card, peer_count, context_wait_blocking_launches, why);
    lock_acquire(&self->lock);
    if (status == SLUICE_OK)
        status = wait_for_other_contexts(self, why);
    end_wait(self, &ended, status);
    free(ended.items);
    return status;
}

/* A wait that was under way already may not cover the latest work, so it takes the next one. */
static bool wait_through_watcher(pool *self, const char *purpose) {
    uint64_t needed = self->watcher.waits_begun + 1;
    host_wait wait = {0};
    while (self->watcher.last_success < needed && can_watch_freely(self)) {
        if (is_watching(self) || start_watcher(self, false, NULL))
            host_wait_nap(self, &wait, purpose);
    }
    host_wait_end(self, &wait);
    return self->watcher.last_success >= needed;
}

sluice_status wait_for_device(pool *self, const char *purpose, failure *why) {
    return wait_through_watcher(self, purpose) ? SLUICE_OK : wait_on_this_thread(self, why);
}

/* Work before an unannounced capture is rarely what a request lacks, so it gets its turn last. */
bool is_wait_for_device_due(const pool *self) {
    if (!streams_have_unfenceable_work(&self->streams))
        return false;
    return self->streams.anywhere || !is_anything_under_way(self);
}

bool has_stranded_graph_pool(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->graphs.eager_work && !each->graphs.alive)
            return streams_have_unfenceable_work(&self->streams);
    }
    return false;
}
