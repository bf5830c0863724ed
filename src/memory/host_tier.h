/* The host memory that one card's pages spill into, or are saved in by a pause. Calls that take
 * `why` need a driver scope. */
#ifndef SLUICE_MEMORY_HOST_TIER_H
#define SLUICE_MEMORY_HOST_TIER_H

#include "driver/host_pages.h"
#include "memory/page_table.h"

/* What has stood in the way of more host pages. */
typedef enum host_bound { BOUND_BY_NOTHING, BOUND_BY_SETTING, BOUND_BY_HOST } host_bound;

typedef struct host_tier {
    /* These four are fixed when the pool starts. */
    const card *gpu;
    uint64_t cap; /* on the host pages of all the process's cards; 0 if this one does not spill */
    host_page_kind kind;
    bool is_refused; /* the setting asks for it, but this card cannot */

    uint64_t held, peak_held; /* with the spares */
    page *spares;             /* of any size; they wait for the request that they were made for */
    bool is_past_trial;       /* see pool/host_trial.h */
    bool is_announced;        /* the log has said that it spills, and not yet that it has stopped */
    char notice[400];         /* why it is not as the setting says, or empty */
} host_tier;

/* A card that cannot spill is no failure: it gets a cap of 0, and a notice. */
sluice_status host_tier_open(host_tier *self, amount setting, const card *gpu, failure *why);

/* What the host can give without running short. */
uint64_t host_room(void);

/* False if that is not known. */
bool host_lacks_room(uint64_t bytes);

/* What `spill` allows beside the pages that are held. */
uint64_t host_tier_room_under_cap(const host_tier *self);

/* Makes `count` pages, as a list, or none. Those on standby are used first. It is slow, and is
 * called without the pool's lock. With SLUICE_OK and no list, `bound` says why. */
sluice_status host_tier_make_pages(const host_tier *self, uint64_t page_size, size_t count,
                                   page **made, host_bound *bound, failure *why);

/* A pause's pages count toward no cap and no `held`. These two are slow, and are called without the
 * pool's lock. The first makes all, as a list, or fails. Those that the driver refuses are
 * pageable. */
sluice_status pause_pages_make(const card *gpu, uint64_t page_size, size_t count, page **made,
                               failure *why);
void host_pages_discard(page *list);

/* For a page that passes to a pause, and back. False if the cap has no room for it. */
void host_tier_stop_counting(host_tier *self, uint64_t bytes);
bool host_tier_count_again(host_tier *self, uint64_t bytes);

void host_tier_add_spares(host_tier *self, page *made);
size_t host_tier_count_spares(const host_tier *self, uint64_t page_size);

/* For one that is held already. */
void host_tier_keep_spare(host_tier *self, page *unmapped);

/* NULL if there is none of that size. */
page *host_tier_take_spare(host_tier *self, uint64_t page_size);

/* Gives a page that is in no slot to the driver. It becomes a spare if the driver fails. */
sluice_status host_tier_release(host_tier *self, page *unmapped, failure *why);
sluice_status host_tier_release_spares(host_tier *self, failure *why);

/* See memory/standby.h. The second is slow, and is called without the pool's lock. */
void host_tier_put_spares_on_standby(host_tier *self);
void host_tier_release_standby(int device, uint64_t most);

#endif
