#include "graphs/graph_pool.h"

#include "graphs/capture.h"
#include "pool/context.h"
#include "pool/device_wait.h"
#include "pool/freeze.h"
#include "pool/owner.h"

#include <inttypes.h>

sluice_status graph_pool_refuse_handle(sluice_graph_pool handle, failure *why) {
    return FAIL(why, SLUICE_INVALID_ARGUMENT,
                "%" PRIu64 " is not a graph pool of this device, or it has been released", handle);
}

sluice_status graph_pool_find(const pool *self, sluice_graph_pool handle, owner **found,
                              failure *why) {
    for (*found = self->owners; handle && *found; *found = (*found)->next) {
        if ((*found)->graph_use && (*found)->graph_use->handle == handle)
            return SLUICE_OK;
    }
    return graph_pool_refuse_handle(handle, why);
}

static sluice_status create(pool *self, sluice_graph_pool *handle, failure *why) {
    owner *made = NULL;
    TRY(graph_use_create(self, NULL, &made, why));
    *handle = made->graph_use->handle =
        ++self->captures->handles_made * MAX_DEVICES + (uint64_t)self->tier.card.ordinal;
    return SLUICE_OK;
}

sluice_status graph_pool_create(pool *self, sluice_graph_pool *handle, failure *why) {
    lock_acquire(&self->lock);
    sluice_status status = create(self, handle, why);
    lock_release(&self->lock);
    return status;
}

/* The pool stays frozen behind work that belongs to no stream, until the next wait for all work. */
static sluice_status freeze_until_a_wait(pool *self, owner *the_owner, failure *why) {
    timeline *unknown = NULL;
    TRY(streams_before_capture(&self->streams, NULL, &unknown, why));
    if (!stamp_set_insert(&the_owner->freeze.eager_work, timeline_open(unknown)))
        return FAIL_HOST_MEMORY(why);
    timeline_want(unknown, timeline_open(unknown));
    return SLUICE_OK;
}

/* With no word from the driver, only a wait for all work proves the replays finished. */
static sluice_status outlive_unwatched_graphs(pool *self, owner *the_owner, failure *why) {
    bool capturing = false;
    TRY(may_be_capturing(self, &capturing, why));
    the_owner->users++;
    sluice_status status =
        capturing ? freeze_until_a_wait(self, the_owner, why) : wait_for_device(self, why);
    the_owner->users--;
    if (status == SLUICE_OK && the_owner->graph_use->lives_with_handle) {
        the_owner->graph_use->lives_with_handle = false;
        atomic_fetch_add(&the_owner->freeze.deaths, 1);
    }
    return status;
}

static sluice_status release(pool *self, sluice_graph_pool handle, failure *why) {
    owner *the_owner = NULL;
    TRY(graph_pool_find(self, handle, &the_owner, why));
    TRY(refuse_if_announced(self, the_owner, why));
    if (the_owner->graph_use->lives_with_handle)
        TRY(outlive_unwatched_graphs(self, the_owner, why));
    the_owner->graph_use->handle = 0;
    the_owner->ended = true;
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
