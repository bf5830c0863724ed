/* The ladder's last rung: host pages, for what the card lacks even after every wait. They lie in
 * slots as the card's do, and serve later blocks there, but never move to other slots. */
#ifndef SLUICE_POOL_SPILL_H
#define SLUICE_POOL_SPILL_H

#include "pool/state.h"

/* Raises what the caller may put on the host to `lacking` bytes, and sees to it that there are
 * spare host pages for as much of that as its `missing` bytes of pages need. It lets go of the
 * lock. Sets *has_more unless it could do nothing new; room->host_bound then says why, if it is the
 * host. */
sluice_status spill_for(pool *self, card_room *room, uint64_t lacking, uint64_t missing,
                        uint64_t page_size, bool *has_more, failure *why);

/* Makes that many more or, with room->host_bound set, none. It lets go of the lock. */
sluice_status spill_make_spares(pool *self, card_room *room, uint64_t page_size, size_t count,
                                failure *why);

/* The spares that were made for a caller who has not used them stay until this. */
void spill_end(pool *self, card_room *room);

/* Around the mover's use of host pages. A request that the host has no room for waits for its end.
 */
void spill_begin_borrowing(pool *self, card_room *room);
void spill_end_borrowing(pool *self, card_room *room);

/* Of the host pages in memory/standby.h. It lets go of the lock. */
void spill_release_standby(pool *self, uint64_t most);

/* Logs it once if no page is on the host any more. It lets go of the lock for that. */
void spill_announce_end(pool *self);

#endif
