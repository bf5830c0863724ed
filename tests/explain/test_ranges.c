/* The list of ranges. */
#include "advised.h"

#include <stdlib.h>
#include <string.h>

static uint64_t bytes_in(ranges list, sluice_range_state state) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < list.count; i++)
        bytes += list.items[i].state == state ? list.items[i].length : 0;
    return bytes;
}

static void check_ranges_against_counters(void) {
    ranges list = ranges_now();
    uint64_t end = 0;
    uint64_t length = 0;
    uint64_t requested = 0;
    for (size_t i = 0; i < list.count; i++) {
        const sluice_range *each = &list.items[i];
        CHECK_LE(end, (uintptr_t)each->ptr);
        CHECK_LE((uintptr_t)each->region, (uintptr_t)each->ptr);
        CHECK(sim()->sluice_sim_mapping_at((uintptr_t)each->ptr, NULL), "%p", each->ptr);
        end = (uintptr_t)each->ptr + each->length;
        length += each->length;
        requested += each->requested;
    }
    sluice_stats stats = stats_now();
    CHECK_EQ(length, stats.held);
    CHECK_EQ(requested, stats.in_use);
    CHECK_EQ(bytes_in(list, SLUICE_RANGE_LIVE) + bytes_in(list, SLUICE_RANGE_TRAPPED),
             stats.in_use + stats.trapped);
    free(list.items);
}

TEST(ranges_cover_what_is_held, .card = 4 * CARD, .backends = BOTH) {
    stream s = stream_create();
    void *blocks[40] = {0};
    uint64_t random = 7;
    for (int call = 0; call < 600; call++) {
        void **chosen = &blocks[random_below(&random, COUNT_OF(blocks))];
        give_back(*chosen, s);
        *chosen = take(random_below(&random, call % 2 ? 100 * KIB : 5 * MIB), NULL, s);
        if (call % 50 == 0)
            CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
        CHECK_OK(sluice_trim(0, SIZE_MAX, SLUICE_WAIT, NULL));
        check_ranges_against_counters();
    }
    give_back_all(s);
}

static void check_and_free(const sluice_range *range, void *s) {
    if (range->state != SLUICE_RANGE_LIVE)
        return;
    CHECK(range->size == sizeof *range && range->device == 0, "the struct");
    CHECK(range->stream == ((stream *)s)->handle, "stream %p", (void *)range->stream);
    CHECK_EQ(range->graph_pool != 0, range->requested == 3000);
    CHECK_EQ(range->tag && strcmp(range->tag, "model") == 0, range->requested == 1000);
    CHECK_EQ(range->length, round_up(range->requested, 512));
    give_back(range->ptr, *(stream *)s);
}

TEST(a_block_has_its_tag_stream_and_graph_pool, .card = CARD, .backends = BOTH, .gpu = VMM) {
    stream s = stream_create();
    sluice_graph_pool pool = pool_create();
    take(1000, "model", s);
    take(2000, NULL, s);
    buffer_alloc_from(pool, 3000, s);
    CHECK_OK(sluice_list_ranges(0, check_and_free, &s));
    CHECK_EQ(stats_now().in_use, 0);
    CHECK_OK(sluice_graph_pool_release(pool));
}

TEST(paused_blocks_and_graphs_have_states_of_their_own, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    keep_graph(4 * MIB, s);
    take(6 * MIB, "asleep", s);
    CHECK_OK(sluice_pause("asleep", 0));
    ranges list = ranges_now();
    CHECK_EQ(bytes_in(list, SLUICE_RANGE_PAUSED), 6 * MIB);
    CHECK_EQ(bytes_in(list, SLUICE_RANGE_KEPT_FOR_GRAPHS), 4 * MIB);
    CHECK_EQ(list.count, 2);
    free(list.items);
    CHECK_OK(sluice_resume("asleep"));
    give_back_all(s);
}

TEST(listing_starts_no_device, .card = CARD, .simulator = "devices=2", .backends = VMM,
     .streams = UNATTACHED) {
    CHECK_EQ(ranges_now().count, 0);
    CHECK_EQ(sluice_get_devices_in_use(), 0);
    CHECK_FAILS(sluice_list_ranges(0, NULL, NULL), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_list_ranges(2, check_and_free, NULL), SLUICE_INVALID_DEVICE, "no device 2");
    block_free(block_alloc(KIB, stream_create_on(1, false)));
    CHECK_EQ(sluice_get_devices_in_use(), 2);
}
