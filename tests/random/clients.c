/* Clients that are right by the rules of their frameworks' own allocators alone. They read blocks
 * on any stream, free them with no word to Sluice, and order only the owner's next allocation. */
#include "model.h"

#include "base/private.h"

#include <pthread.h>

/* A leaf among the harness's locks. Guards `open_captures`. */
static pthread_mutex_t captures_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned open_captures = 1; /* until the world has started */

static void count_captures(int change) {
    pthread_mutex_lock(&captures_lock);
    open_captures += (unsigned)change;
    sluice_private_allow_context_fences(world.sees_all_captures && !open_captures);
    pthread_mutex_unlock(&captures_lock);
}

void forbid_context_fences(void) {
    count_captures(1);
}

void allow_context_fences(void) {
    count_captures(-1);
}

/* Those allocators tell streams apart by their handles, so a new stream inherits a dead one's
 * blocks, and must follow its work. */
void start_owners(worker *self, int device, size_t index) {
    for (unsigned number = 0; number < OWNING_CLIENTS; number++) {
        client *each = &self->owners[device][index][number];
        each->stream = index < STREAMS ? self->streams[device][index] : (stream){.device = device};
        each->contract = SLUICE_STREAM_OWNED(number);
        if (!each->debts.handle)
            each->debts = stream_create_on(device, false);
        stream_follow(each->debts, world.graveyard[device]);
    }
}

static bool is_owned_on(const item *live, stream s) {
    return live->owner && live->owner->stream.handle == s.handle;
}

void destroy_owners_stream(worker *self, size_t index) {
    stream doomed = self->streams[self->device][index];
    item_list orphans = {0};
    for (size_t i = self->blocks.count; i-- > 0;) {
        if (!is_owned_on(&self->blocks.items[i], doomed))
            continue;
        item orphan = orphans.items[orphans.count++] =
            take_item(&self->blocks, &self->blocks.items[i]);
        stream_follow(orphan.owner->debts, orphan.block.home);
    }
    stream_follow(world.graveyard[self->device], doomed);
    for (unsigned number = 0; number < OWNING_CLIENTS; number++)
        stream_follow(world.graveyard[self->device],
                      self->owners[self->device][index][number].debts);
    stream_destroy(doomed);
    for (item *each = orphans.items; each < orphans.items + orphans.count; each++) {
        each->block.home = doomed;
        each->owner = NULL;
        release(self, *each, false);
    }
}

stream stream_to_free_on(item freed) {
    if (!freed.owner || freed.block.home.handle == freed.owner->stream.handle)
        return freed.block.home;
    if (freed.block.pattern % 4 == 0 && freed.block.home.handle != CU_STREAM_PER_THREAD)
        return freed.block.home; /* as PyTorch's cudaMallocAsync back end does */
    stream_follow(freed.owner->debts, freed.block.home);
    return freed.owner->stream;
}

/* Threads share the legacy stream, and one's free could slip in after another has paid its debts.
 */
static client *any_owner(worker *self) {
    size_t index = below(self, world.worker_count == 1 ? STREAMS + 1 : STREAMS);
    client *chosen = &self->owners[self->device][index][below(self, OWNING_CLIENTS)];
    return is_in_capture(self, chosen->stream) ? NULL : chosen;
}

/* Sometimes another stream writes it first, which was ordered behind the owner only before. */
static bool allocate_for(worker *self, client *chosen, size_t size) {
    block_origin origin = {.contract = chosen->contract};
    stream_follow(chosen->stream, chosen->debts);
    stream other = any_stream(self, self->device);
    if (below(self, 4) == 0) {
        stream_follow(other, chosen->stream);
        origin.first_user = &other;
    }
    item *added = request_on(self, size, origin, chosen->stream);
    if (added)
        added->owner = chosen;
    return added;
}

void allocate_as_an_owner(worker *self) {
    client *chosen = any_owner(self);
    if (chosen)
        allocate_for(self, chosen, any_size(self));
}

static void read_elsewhere(worker *self, const item *live) {
    stream reader = any_stream(self, self->device); /* on either device */
    block_read(live->block, reader);
    if (live->owner)
        stream_follow(live->owner->debts, reader);
}

/* So that blocks pass through the clients' caches. */
void repeat_as_an_owner(worker *self) {
    client *chosen = any_owner(self);
    size_t size = (size_t)512 << below(self, 4);
    for (uint64_t left = below(self, 16); chosen && left && allocate_for(self, chosen, size);
         left--) {
        item *newest = &self->blocks.items[self->blocks.count - 1];
        read_elsewhere(self, newest);
        release(self, take_item(&self->blocks, newest), true);
    }
}

void allocate_for_any_stream(worker *self) {
    stream user = any_stream(self, self->device);
    block_origin origin = {.contract = SLUICE_DEVICE_ORDERED, .first_user = &user};
    request_on(self, any_size(self), origin, any_stream(self, self->device));
}

void read_without_telling(worker *self) {
    const item *chosen = any_usable_item(self);
    if (chosen && (chosen->owner || chosen->block.contract == SLUICE_DEVICE_ORDERED))
        read_elsewhere(self, chosen);
}
