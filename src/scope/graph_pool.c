#include "scope/graph_pool.h"

#include "pool/context.h"
#include "pool/device_wait.h"
#include "pool/owner.h"
#include "scope/capture.h"
#include "scope/tags.h"

#include <inttypes.h>

sluice_status graph_pool_refuse_handle(sluice_graph_pool handle, failure *why) {
    return FAIL(why, SLUICE_INVALID_ARGUMENT,
                "%" PRIu64 " is not a graph pool of this device, or it has been released", handle);
}

sluice_status graph_pool_find(const pool *self, sluice_graph_pool handle, owner **found,
                              failure *why) {
    for (*found = self->owners; handle && *found; *found = (*found)->next) {
        if ((*found)->graphs.handle == handle)
            return SLUICE_OK;
    }
    return graph_pool_refuse_handle(handle, why);
}

static sluice_status create(pool *self, sluice_graph_pool *handle, failure *why) {
    account *payer = NULL;
    TRY(tag_thread_account(self, NULL, &payer, why));
    owner *made = owner_create(self, payer);
    if (!made)
        return FAIL_HOST_MEMORY(why);
    *handle = made->graphs.handle =
        ++self->graph_pools_made * MAX_DEVICES + (uint64_t)self->pages.card.ordinal;
    return SLUICE_OK;
}

sluice_status graph_pool_create(pool *self, sluice_graph_pool *handle, failure *why) {
    lock_acquire(&self->lock);
    sluice_status status = create(self, handle, why);
    lock_release(&self->lock);
    return status;
}

/* The pool stays frozen behind work that belongs to no stream, until the next wait for all work. */
static sluice_status freeze_until_a_wait(pool *self, owner *home, failure *why) {
    timeline *unknown = NULL;
    TRY(streams_before_capture(&self->streams, NULL, &unknown, why));
    if (!stamp_set_insert(&home->graphs.eager_work, timeline_open(unknown)))
        return FAIL_HOST_MEMORY(why);
    timeline_want(unknown, timeline_open(unknown));
    return SLUICE_OK;
}

/* With no word from the driver, only a wait for all work proves the replays finished. */
static sluice_status outlive_unwatched_graphs(pool *self, owner *home, failure *why) {
    bool capturing = false;
    TRY(may_be_capturing(self, &capturing, why));
    home->users++;
    sluice_status status =
        capturing ? freeze_until_a_wait(self, home, why) : wait_for_device(self, why);
    home->users--;
    if (status == SLUICE_OK && home->graphs.lives_with_handle) {
        home->graphs.lives_with_handle = false;
        atomic_fetch_add(&home->graphs.deaths, 1);
    }
    return status;
}

static sluice_status release(pool *self, sluice_graph_pool handle, failure *why) {
    owner *home = NULL;
    TRY(graph_pool_find(self, handle, &home, why));
    TRY(refuse_if_announced(self, home, why));
    if (home->graphs.lives_with_handle)
        TRY(outlive_unwatched_graphs(self, home, why));
    home->graphs.handle = 0;
    home->ended = true;
    collect_dead_graphs(self);
    collect_ended_owners(self);
    pool_stay_awake(self);
    return SLUICE_OK;
}

sluice_status graph_pool_release(pool *self, sluice_graph_pool handle, failure *why) {
    driver_scope scope;
    TRY(pool_lock_and_enter(self, &scope, why));
    return pool_leave_and_unlock(self, &scope, release(self, handle, why));
}
