/* Actions that set, limit, end, pause and resume tags. */
#include "model.h"

const char *tag_name(unsigned tag) {
    static const char *const names[TAG_COUNT] = {NULL, "common", "a", "b", "c", "d"};
    return names[tag];
}

static unsigned any_private_tag(worker *self) {
    bool is_alone = world.worker_count == 1;
    return FIRST_PRIVATE_TAG +
           (unsigned)(is_alone ? below(self, 2) : (size_t)(self - world.workers));
}

void change_tag(worker *self) {
    self->tag = below(self, 2) ? any_private_tag(self) : (unsigned)below(self, FIRST_PRIVATE_TAG);
    CHECK_OK(STEP(NEVER_CALLS_DRIVER, sluice_set_tag(tag_name(self->tag))));
}

static void count_block(const sluice_block_info *live, void *count) {
    (void)live;
    ++*(uint64_t *)count;
}

void end_a_tag(worker *self) {
    unsigned tag = below(self, 4) ? any_private_tag(self) : COMMON_TAG;
    uint64_t still_live = 0;
    CHECK_OK(STEP(MAY_WAIT, sluice_end_tag(tag_name(tag), count_block, &still_live)));
    if (tag != COMMON_TAG || !threads_are_running())
        CHECK_EQ(still_live, world.tags[tag].blocks);
    if (is_paused(tag)) /* where it has no block left, its pause is forgotten */
        world.tags[tag].state = PERHAPS_PAUSED;
    check_counters(self->device);
}

static void set_tag_limit(const worker *self, uint64_t limit) {
    CHECK_OK(STEP(NEVER_WAITS, sluice_set_tag_limit(self->device, tag_name(self->tag), limit)));
}

/* One byte too many is refused, and then the limit is no reason to fail. */
void meet_a_tag_limit(worker *self) {
    if (self->tag < FIRST_PRIVATE_TAG || is_paused(self->tag))
        return;
    sluice_stats stats = {.size = sizeof stats};
    CHECK_OK(sluice_get_tag_stats(self->device, tag_name(self->tag), &stats));
    CHECK_EQ(stats.in_use, world.tags[self->tag].bytes[self->device]);
    size_t size = any_size(self);
    set_tag_limit(self, stats.in_use + size);
    block refused;
    CHECK_FAILS(block_try_alloc(&refused, size + 1, 0, any_stream(self, self->device)),
                SLUICE_OUT_OF_MEMORY, "");
    request(self, size, (block_origin){0});
    set_tag_limit(self, 0);
}

/* Here and below, NO_TAG stands for everything. */
static bool has_shared_block(const item_list *list, unsigned tag) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].shared && (tag == NO_TAG || list->items[i].tag == tag))
            return true;
    return false;
}

static void check_that_pages_are_gone(const worker *self, unsigned tag) {
    for (size_t i = 0; i < self->blocks.count; i++) {
        const item *each = &self->blocks.items[i];
        if (tag == NO_TAG || each->tag == tag)
            CHECK_EQ(sim()->sluice_sim_mapping_at(address_of(each->block), NULL), 0);
    }
}

static pause_state try_to_pause(worker *self, unsigned tag, unsigned flags, bool must_refuse,
                                bool may_refuse) {
    sluice_status status = STEP(MAY_WAIT, sluice_pause(tag_name(tag), flags));
    check_counters(self->device);
    if (running()->backend != VMM) {
        CHECK_FAILS(status, SLUICE_UNSUPPORTED, "plain");
        return RUNNING;
    }
    if (must_refuse || (may_refuse && status != SLUICE_OK)) {
        CHECK_FAILS(status, SLUICE_INVALID_STATE, "cannot pause");
        return world.device_count == 1 ? RUNNING : PERHAPS_PAUSED;
    }
    CHECK_OK(status);
    check_that_pages_are_gone(self, tag);
    return PAUSED;
}

/* The simulator copies real bytes, which takes as long as thousands of other calls. */
static bool can_afford_to_keep(worker *self, unsigned tag) {
    uint64_t bytes = 0;
    for (int device = 0; device < world.device_count; device++)
        bytes += world.kept_for_graphs[device] +
                 (tag == NO_TAG ? live_bytes(device) : world.tags[tag].bytes[device]);
    return bytes <= 64 * MIB && below(self, 2 + (2 * bytes / MIB)) == 0;
}

void pause_a_tag(worker *self) {
    unsigned tag = any_private_tag(self);
    tag_model *known = &world.tags[tag];
    if (is_paused(tag) || !known->blocks)
        return;
    bool must_refuse = has_shared_block(&self->blocks, tag);
    bool may_refuse =
        world.has_untold_capture || (threads_are_running() && world.features & GRAPHS);
    bool discards = below(self, 4) == 0 || !can_afford_to_keep(self, tag);
    if (discards && world.device_count > 1 && (must_refuse || may_refuse))
        return; /* it would not be known which contents are gone */
    known->state = try_to_pause(self, tag, discards ? SLUICE_DISCARD : 0, must_refuse, may_refuse);
    known->discarded = discards && known->state == PAUSED;
    for (family *each = self->families; each < self->families + FAMILIES; each++)
        each->lost_inputs |= known->discarded && each->tags_used >> tag & 1;
}

static void resume(worker *self, unsigned tag) {
    tag_model *known = &world.tags[tag];
    if (known->state == RUNNING)
        return;
    sluice_status status = STEP(MAY_WAIT, sluice_resume(tag_name(tag)));
    check_counters(self->device);
    if (status == SLUICE_OUT_OF_MEMORY) {
        known->state = world.device_count == 1 ? known->state : PERHAPS_PAUSED;
        judge_failed_resume(self, tag);
        return;
    }
    bool is_forgotten = status == SLUICE_INVALID_ARGUMENT && !known->blocks;
    CHECK_OK(is_forgotten ? SLUICE_OK : status);
    known->state = RUNNING;
    for (size_t i = 0; known->discarded && i < self->blocks.count; i++)
        if (self->blocks.items[i].tag == tag)
            block_write_again(self->blocks.items[i].block);
}

void resume_a_tag(worker *self) {
    resume(self, any_private_tag(self));
}

void resume_own_tags(worker *self) {
    for (unsigned tag = FIRST_PRIVATE_TAG; tag < TAG_COUNT; tag++)
        if (world.worker_count == 1 || self == &world.workers[tag - FIRST_PRIVATE_TAG])
            resume(self, tag);
}

void pause_everything(worker *self) {
    if (world.worker_count > 1 || !can_afford_to_keep(self, NO_TAG))
        return;
    for (unsigned tag = FIRST_PRIVATE_TAG; tag < TAG_COUNT; tag++)
        if (is_paused(tag))
            return;
    bool must_refuse =
        has_shared_block(&self->blocks, NO_TAG) || has_shared_block(&world.mailbox, NO_TAG);
    pause_state state = try_to_pause(self, NO_TAG, 0, must_refuse, world.has_untold_capture);
    if (state == PAUSED) {
        for (int device = 0; device < world.device_count; device++)
            CHECK_LE(stats_of(device).held, world.kept_for_graphs[device]);
        item *freed = any_item(self);
        if (freed)
            release(self, take_item(&self->blocks, freed), false);
    }
    if (state != RUNNING)
        CHECK_OK(STEP(MAY_WAIT, sluice_resume(NULL)));
}
