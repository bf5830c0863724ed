/* A capture that needs more memory than the card has. */
#include "capturing.h"

#define SPILLING .card = CARD, .spill = CARD, .backends = VMM

TEST(a_capture_spills_without_waiting_and_leaves_the_trial_to_the_next_spill, SPILLING) {
    stream s = stream_create();
    sluice_graph_pool pool = pool_create();
    uint64_t loads = sim()->sluice_sim_calls("cuModuleLoadData");
    uint64_t waits = stats_now().host_waits;
    graph g = graph_with_scratch(CARD + 8 * MIB, s, pool);
    CHECK_EQ(stats_now().spilled, 8 * MIB);
    CHECK_EQ(stats_now().host_waits, waits);
    CHECK_EQ(sim()->sluice_sim_calls("cuModuleLoadData"), loads);
    graph_replay(g, s);

    scratch(8 * MIB, s);
    CHECK_EQ(sim()->sluice_sim_calls("cuModuleLoadData"), loads + 1);
    graph_destroy(g);
    pool_release(pool);
    await_empty_pool();
}
