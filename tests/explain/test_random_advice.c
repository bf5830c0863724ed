/* Whatever state random calls leave, following the advice makes a failed request succeed. The
 * arguments are the seed and the number of calls. */
#include "advised.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define WHOLE_CARD (96 * MIB)

enum { CALLS = 3000, CALLS_PER_ROUND = 150, ADVICES = SLUICE_ADVICE_FREE_BLOCKS + 1 };

static const char *const tags[] = {NULL, NULL, "model", "cache"};

typedef struct game {
    uint64_t random;
    stream streams[2];
    bool is_fixed;
    size_t followed[ADVICES];
} game;

static uint64_t below(game *self, uint64_t bound) {
    return random_below(&self->random, bound);
}

static wish random_wish(game *self) {
    static const uint64_t bounds[] = {64 * KIB, MIB, 3 * MIB, 3 * MIB, 12 * MIB, 40 * MIB};
    uint64_t bound = below(self, 40) ? bounds[below(self, COUNT_OF(bounds))] : 2 * WHOLE_CARD;
    wish wanted = {1 + below(self, bound), .on = self->streams[below(self, 2)]};
    wanted.tag = tags[below(self, COUNT_OF(tags))];
    uint64_t kind = below(self, 20);
    if (kind == 0)
        wanted.origin.alignment = KIB << below(self, 14);
    if (kind == 1)
        wanted.origin.sharing = below(self, 2) ? SLUICE_STABLE : SLUICE_SHAREABLE;
    return wanted;
}

/* With no advice, even the smallest block must be out of reach of all but several steps. */
static void check_that_no_request_fits(wish wanted) {
    void *ptr = NULL;
    wanted.size = min_u64(wanted.size, 2 * MIB);
    if (wanted.size == 2 * MIB && !wanted.origin.alignment && running()->backend == VMM)
        CHECK(ask(wanted, &ptr) == SLUICE_OUT_OF_MEMORY || stats_now().trapped >= 2 * MIB,
              "a smaller request would have done");
}

static void allocate(game *self) {
    wish wanted = random_wish(self);
    void *ptr = NULL;
    sluice_status status = ask(wanted, &ptr);
    if (status == SLUICE_OK)
        return;
    CHECK_FAILS(status, SLUICE_OUT_OF_MEMORY, "because");
    sluice_oom_report report = checked_report();
    CHECK(report.reason != SLUICE_OOM_DRIVER, "%s", report.text);
    self->followed[report.advice]++;
    if (report.advice == SLUICE_ADVICE_NONE)
        check_that_no_request_fits(wanted);
    else
        follow(&report, wanted);
}

static void free_one(game *self) {
    ranges list = ranges_now();
    const sluice_range *chosen = list.count ? &list.items[below(self, list.count)] : NULL;
    if (chosen && chosen->state == SLUICE_RANGE_LIVE)
        give_back(chosen->ptr, self->streams[below(self, 2)]);
    free(list.items);
}

static void change_limit(game *self) {
    uint64_t most = self->is_fixed ? stats_now().held : WHOLE_CARD + 16 * MIB;
    set_limit(max_u64(8 * MIB, below(self, most / MIB + 1) * MIB));
}

static void make_call(game *self) {
    uint64_t choice = below(self, 100);
    if (choice < 55)
        allocate(self);
    else if (choice < 90)
        free_one(self);
    else if (choice < 92)
        change_limit(self);
    else if (choice < 95)
        neighbour_holds(below(self, 48) * MIB);
    else if (choice < 97)
        CHECK_OK(sluice_set_tag_limit(0, "cache", below(self, 24) * MIB));
    else
        keep_graph(1 + below(self, 20 * MIB), self->streams[0]);
}

static void play(bool is_fixed) {
    game self = {test_argument(0, 1), {stream_create(), stream_create()}, is_fixed, {0}};
    printf("seed %" PRIu64 "\n", self.random);
    sluice_expect_oom(true);
    give_back(take(KIB, NULL, self.streams[0]), self.streams[0]);
    uint64_t calls = test_argument(1, is_sanitized() ? CALLS / 4 : CALLS);
    for (uint64_t call = 1; call <= calls; call++) {
        make_call(&self);
        if (call % CALLS_PER_ROUND)
            continue;
        give_back_all(self.streams[0]);
        neighbour_holds(0);
        set_limit(is_fixed ? WHOLE_CARD / 2 : WHOLE_CARD);
    }
    give_back_all(self.streams[0]);
    neighbour_holds(0);
    set_limit(WHOLE_CARD); /* the harness holds the whole run to the last limit */
    size_t kinds = 0;
    for (int advice = 0; advice < ADVICES; advice++) {
        printf("advice %d: %zu times\n", advice, self.followed[advice]);
        kinds += advice != SLUICE_ADVICE_NONE && self.followed[advice];
    }
    CHECK_LE(calls < CALLS ? 4 : 5, kinds);
    CHECK_LE(self.followed[SLUICE_ADVICE_NONE], self.followed[SLUICE_ADVICE_FREE_BLOCKS]);
}

TEST(advice_works, .card = WHOLE_CARD, .backends = BOTH) {
    play(false);
}

TEST(advice_works_when_fixed, .card = WHOLE_CARD, .limit = WHOLE_CARD / 2,
     .settings = "policy=fixed", .backends = BOTH, .streams = ATTACHED) {
    play(true);
}

TEST(advice_works_when_deterministic, .card = WHOLE_CARD, .settings = "deterministic=true",
     .backends = BOTH, .streams = ATTACHED) {
    play(false);
}
