/* What another thread may do in the middle of a call that gives memory back. */
#include "gaps.h"

static void hit(stream s) {
    give(take(256 * KIB, s), s);
}

static void raise_the_limit(stream s) {
    (void)s;
    CHECK_OK(sluice_configure("limit=1GiB"));
}

static bool lower_the_limit_for_a_moment(stream s) {
    raise_the_limit(s);
    give(take(GIB, s), s);
    CHECK_OK(sluice_configure("limit=64MiB"));
    in_gaps(1, raise_the_limit, s);
    hit(s);
    if (gaps_used())
        CHECK_EQ(sim()->sluice_sim_held(0), GIB);
    return gaps_used();
}

TEST(a_limit_that_is_raised_during_a_release_keeps_its_reservation, GAPS, .streams = UNATTACHED,
     .limit = GIB, .settings = "policy=fixed") {
    beside_a_waiter(lower_the_limit_for_a_moment, stream_create());
}
