/* Memory comes back, however many blocks are live and however busy the process stays. */
#include "scale.h"

enum { LIVE_BLOCKS = 40000, FREED_BLOCKS = 5000 };

typedef enum freeing { ON_ONE_STREAM, AFTER_USE_ON_ANOTHER, ON_TWO_STREAMS } freeing;

/* Returns what was held before the 39 GiB that it leaves free. */
static uint64_t free_much_in_a_crowd(freeing how, stream s) {
    static block freed[FREED_BLOCKS];
    stream other = stream_create();
    for (size_t i = 0; i < LIVE_BLOCKS; i++)
        block_alloc(4 * KIB, s);
    uint64_t staying = stats_now().held;
    for (size_t i = 0; i < FREED_BLOCKS; i++)
        freed[i] = block_alloc(8 * MIB, how == ON_TWO_STREAMS && i % 2 ? other : s);
    for (size_t i = 0; i < FREED_BLOCKS; i++) {
        if (how == AFTER_USE_ON_ANOTHER)
            block_use(freed[i], other);
        block_free(freed[i]);
    }
    card_finish();
    return staying;
}

static void trickle(uint64_t duration, stream s) {
    for (uint64_t passed = 0; passed < duration; passed += 100 * MILLISECOND) {
        block_free(block_alloc(256 * KIB, s));
        sim()->sluice_sim_advance(100 * MILLISECOND);
    }
}

static void check_that_idle_pages_go_back(freeing how) {
    stream s = begin_with_many_blocks();
    uint64_t staying = free_much_in_a_crowd(how, s);
    trickle(DEFAULT_IDLE - SECOND, s);
    CHECK_LE(FREED_BLOCKS * (8 * MIB), sim()->sluice_sim_held(0));
    trickle(2 * SECOND, s);
    CHECK_LE(sim()->sluice_sim_held(0), staying + (2 * LARGEST_PAGE));
}

TEST(a_busy_crowd_gives_back_one_streams_pages, AT_SCALE, .backends = VMM) {
    check_that_idle_pages_go_back(ON_ONE_STREAM);
}

TEST(a_busy_crowd_gives_back_pages_with_recorded_streams, AT_SCALE, .backends = VMM) {
    check_that_idle_pages_go_back(AFTER_USE_ON_ANOTHER);
}

TEST(a_busy_crowd_gives_back_two_streams_pages, AT_SCALE, .backends = VMM) {
    check_that_idle_pages_go_back(ON_TWO_STREAMS);
}

TEST(a_busy_crowd_restores_the_headroom, AT_SCALE, .backends = VMM) {
    stream s = begin_with_many_blocks();
    free_much_in_a_crowd(AFTER_USE_ON_ANOTHER, s);
    uint64_t held = sim()->sluice_sim_held(0);
    neighbour_leaves(0);
    trickle(SECOND, s);
    CHECK_LE(sim()->sluice_sim_held(0), held - DEFAULT_HEADROOM);
}
