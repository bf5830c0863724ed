#include "scope/transition.h"

#include "base/clock.h"
#include "pool/context.h"
#include "pool/owner.h"

sluice_status transition_begin(pool *self, driver_scope *scope, failure *why) {
    lock_acquire(&self->lock);
    while (self->in_transition) {
        lock_release(&self->lock);
        clock_sleep(MILLISECOND);
        lock_acquire(&self->lock);
    }
    sluice_status status = pool_enter_driver(self, scope, why);
    if (status != SLUICE_OK) {
        lock_release(&self->lock);
        return status;
    }
    self->in_transition = true;
    collect_dead_graphs(self);
    return SLUICE_OK;
}

sluice_status transition_end(pool *self, const driver_scope *scope, sluice_status status) {
    self->in_transition = false;
    collect_ended_owners(self);
    pool_review_limit(self);
    pool_stay_awake(self);
    driver_leave(scope);
    lock_release(&self->lock);
    return status;
}
