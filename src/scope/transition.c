#include "scope/transition.h"

#include "base/clock.h"
#include "pool/freeze.h"
#include "pool/owner.h"

static _Thread_local bool has_turn;

sluice_status transition_begin(pool *const *pools, size_t count, failure *why) {
    if (has_turn)
        return FAIL(why, SLUICE_INVALID_STATE,
                    "cannot pause, resume or export from the log callback of a pause or resume");
    has_turn = true;
    for (size_t i = 0; i < count; i++) {
        lock_acquire(&pools[i]->lock);
        while (pools[i]->in_transition) {
            lock_release(&pools[i]->lock);
            clock_sleep(MILLISECOND);
            lock_acquire(&pools[i]->lock);
        }
        pools[i]->in_transition = true;
        pools[i]->transition_thread = pthread_self();
        collect_dead_graphs(pools[i]);
        lock_release(&pools[i]->lock);
    }
    return SLUICE_OK;
}

void transition_end(pool *const *pools, size_t count) {
    for (size_t i = 0; i < count; i++) {
        lock_acquire(&pools[i]->lock);
        pools[i]->in_transition = false;
        collect_ended_owners(pools[i]);
        pool_stay_awake(pools[i]);
        lock_release(&pools[i]->lock);
    }
    has_turn = false;
}
