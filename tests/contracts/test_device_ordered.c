/* Blocks that any stream may use at once, and that serve nobody until the device is done. */
#include "routes.h"

static block for_any_stream(size_t size, stream named) {
    stream user = stream_create_on(0, false);
    block made;
    block_origin origin = {.contract = SLUICE_DEVICE_ORDERED, .first_user = &user};
    CHECK_OK(block_try_alloc_from(&made, size, origin, named));
    return made;
}

ON_EVERY_ROUTE(not_even_its_own_stream_gets_it_early, .card = GIB, .backends = BOTH) {
    stream s = stream_create();
    for (int round = 0; round < 4; round++) {
        block made = for_any_stream(4 * KIB, s);
        ticket held;
        read_late(made, &held);
        free_silently(made);
    }
}

ON_EVERY_ROUTE(a_lagging_gpu_does_not_make_the_pool_grow, .card = GIB, .backends = BOTH) {
    stream s = stream_create();
    for (int round = 0; round < 20; round++) {
        block made = for_any_stream(32 * MIB, s);
        ticket held;
        read_late(made, &held);
        free_silently(made);
    }
    CHECK_EQ(stats_now().peak_held, 32 * MIB);
}

ON_EVERY_ROUTE(it_never_gets_pending_memory, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    hold(s);
    block_free(block_alloc(48 * MIB, s));
    for_any_stream(48 * MIB, s);
}
