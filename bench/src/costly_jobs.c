#include "costly_jobs.h"

#include "base/array.h"
#include "base/size.h"
#include "random.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CACHE_ENTRY (256 * KIB)

typedef struct job {
    const gpu *card;
    uint64_t size;
    uint64_t random;
    CUstream stream, other_stream; /* both attached */
    ARRAY(void *) blocks;          /* all that it has allocated on `stream`; NULL once freed */
    size_t evicted;
    failure *why;
} job;

static sluice_status checked(job *self, sluice_status status) {
    return status == SLUICE_OK ? status : FAIL(self->why, status, "%s", sluice_last_error());
}

static sluice_status add_stream(job *self, CUstream *added) {
    TRY(gpu_create_streams(self->card, added, 1, self->why));
    return checked(self, sluice_attach_stream(0, *added));
}

static sluice_status add_blocks(job *self, uint64_t count, size_t size) {
    if (!ARRAY_RESERVE(&self->blocks, count))
        return FAIL_HOST_MEMORY(self->why);
    for (; count > 0; count--, self->blocks.count++)
        TRY(checked(self,
                    sluice_alloc(&self->blocks.items[self->blocks.count], size, 0, self->stream)));
    return SLUICE_OK;
}

static sluice_status free_block(job *self, size_t index) {
    void *block = self->blocks.items[index];
    self->blocks.items[index] = NULL;
    return checked(self, sluice_free(block, self->stream));
}

/* ---- refill: another tag takes the free pages out of `size` holes ---- */

enum { BLOCKS_A_HOLE = 8 };

static sluice_status make_holes(job *self) {
    TRY(add_blocks(self, self->size * (BLOCKS_A_HOLE + 1), 768 * KIB));
    for (size_t i = 0; i < self->blocks.count; i++)
        if (i % (BLOCKS_A_HOLE + 1) != BLOCKS_A_HOLE)
            TRY(free_block(self, i));
    return SLUICE_OK;
}

static sluice_status refill_under_a_tag(job *self) {
    TRY(checked(self, sluice_set_tag("refill")));
    return add_blocks(self, self->size * BLOCKS_A_HOLE / 2, 768 * KIB);
}

/* ---- lagging: `size` blocks are used on two streams and freed, while the GPU finishes nothing
 * ---- */

static sluice_status find_control(job *self, const char *name, void *function) {
    void *found = dlsym(self->card->library, name);
    memcpy(function, (const void *)&found, sizeof found);
    return found ? SLUICE_OK : FAIL(self->why, SLUICE_UNSUPPORTED, "the driver has no %s", name);
}

static sluice_status hold_both_streams(job *self) {
    uint64_t (*hold)(CUstream stream) = NULL;
    TRY(find_control(self, "sluice_sim_hold", (void *)&hold));
    hold(self->stream);
    hold(self->other_stream);
    return SLUICE_OK;
}

static sluice_status free_behind_both_streams(job *self) {
    for (size_t i = 0; i < self->size; i++) {
        TRY(add_blocks(self, 1, 256 * KIB));
        TRY(checked(self, sluice_record_stream(self->blocks.items[i], self->other_stream)));
        TRY(free_block(self, i));
    }
    return SLUICE_OK;
}

/* ---- evicting: a callback frees one of `size` entries at a time, until a sixteenth is free ----
 */

static sluice_status fill_the_limit(job *self) {
    char limit[64];
    (void)snprintf(limit, sizeof limit, "limit=%" PRIu64 "B",
                   round_up(self->size * CACHE_ENTRY, 32 * MIB));
    TRY(checked(self, sluice_configure(limit)));
    return add_blocks(self, self->size, CACHE_ENTRY);
}

static int evict_one(const sluice_oom_report *report, void *user) {
    (void)report;
    job *self = user;
    return self->evicted < self->size && free_block(self, self->evicted++) == SLUICE_OK;
}

static sluice_status evict_for_one_request(job *self) {
    TRY(checked(self, sluice_add_oom_callback(evict_one, self)));
    sluice_status status = add_blocks(self, 1, self->size * CACHE_ENTRY / 16);
    (void)sluice_remove_oom_callback(evict_one, self);
    return status;
}

/* ---- failing: one expected failure among `size` live blocks ---- */

static sluice_status add_tiny_blocks(job *self) {
    for (size_t i = 0; i < self->size; i++)
        TRY(add_blocks(self, 1, 512 + random_below(&self->random, 2 * KIB)));
    return SLUICE_OK;
}

static sluice_status ask_for_the_whole_card(job *self) {
    void *block = NULL;
    int was_expected = sluice_expect_oom(1);
    sluice_status status = sluice_alloc(&block, self->card->total_bytes, 0, self->stream);
    (void)sluice_expect_oom(was_expected);
    if (status == SLUICE_OK)
        return FAIL(self->why, SLUICE_INVALID_STATE,
                    "the whole card was served beside live blocks");
    return status == SLUICE_OUT_OF_MEMORY ? SLUICE_OK : checked(self, status);
}

/* ---- streams: one stream repeats a block, after `size` others have each used one ---- */

enum { PAIRS = 20000 };

static sluice_status use_one_block(job *self, size_t size, CUstream stream) {
    void *block = NULL;
    TRY(checked(self, sluice_alloc(&block, size, 0, stream)));
    return checked(self, sluice_free(block, stream));
}

static sluice_status add_busy_streams(job *self) {
    for (size_t i = 0; i < self->size; i++) {
        TRY(add_stream(self, &self->other_stream));
        TRY(use_one_block(self, 4 * KIB, self->other_stream));
    }
    return use_one_block(self, MIB, self->other_stream);
}

static sluice_status repeat_a_block(job *self) {
    for (size_t i = 0; i < PAIRS; i++)
        TRY(use_one_block(self, MIB, self->other_stream));
    return SLUICE_OK;
}

/* ---- tags: `size` tags take turns to allocate a few blocks and free them, and then end ---- */

enum { TURNS = 5, BLOCKS_A_TURN = 4 };

static short_text tag_name(size_t tag) {
    short_text name;
    (void)snprintf(name.text, sizeof name.text, "request %zu", tag);
    return name;
}

static sluice_status take_a_turn(job *self, size_t tag) {
    TRY(checked(self, sluice_set_tag(tag_name(tag).text)));
    for (size_t i = 0; i < BLOCKS_A_TURN; i++)
        TRY(add_blocks(self, 1, (4 * KIB) << (3 * i)));
    for (size_t i = 1; i <= BLOCKS_A_TURN; i++)
        TRY(free_block(self, self->blocks.count - i));
    return SLUICE_OK;
}

static sluice_status let_tags_take_turns(job *self) {
    for (size_t turn = 0; turn < TURNS * self->size; turn++)
        TRY(take_a_turn(self, turn % self->size));
    for (size_t tag = 0; tag < self->size; tag++)
        TRY(checked(self, sluice_end_tag(tag_name(tag).text, NULL, NULL)));
    return SLUICE_OK;
}

/* ---- Running one ---- */

typedef struct job_kind {
    const char *name;
    sluice_status (*prepare)(job *self); /* or NULL */
    sluice_status (*work)(job *self);
} job_kind;

static const job_kind kinds[] = {
    {"refill", make_holes, refill_under_a_tag},
    {"lagging", hold_both_streams, free_behind_both_streams},
    {"evicting", fill_the_limit, evict_for_one_request},
    {"failing", add_tiny_blocks, ask_for_the_whole_card},
    {"streams", add_busy_streams, repeat_a_block},
    {"tags", NULL, let_tags_take_turns},
};

static sluice_status run(job *self, const job_kind *kind, cost_meter *meter, uint64_t *cost) {
    void (*let_all_go)(void) = NULL;
    TRY(find_control(self, "sluice_sim_go_all", (void *)&let_all_go));
    TRY(add_stream(self, &self->stream));
    TRY(add_stream(self, &self->other_stream));
    if (kind->prepare)
        TRY(kind->prepare(self));
    uint64_t before = meter();
    TRY(kind->work(self));
    *cost = meter() - before;
    let_all_go();
    for (size_t i = 0; i < self->blocks.count; i++)
        TRY(free_block(self, i));
    return checked(self, sluice_set_tag(NULL));
}

sluice_status run_costly_job(const char *name, uint64_t size, const gpu *card, cost_meter *meter,
                             uint64_t *cost, failure *why) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(name, kinds[i].name) != 0)
            continue;
        job self = {.card = card, .size = size, .why = why};
        sluice_status status = run(&self, &kinds[i], meter, cost);
        free((void *)self.blocks.items);
        return status;
    }
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "there is no job named %s", text_quote(name).text);
}
