#include "scale.h"

#include "base/steps.h"

#include <stdlib.h>

stream begin_with_many_blocks(void) {
    check_counters_every(256);
    return stream_create();
}

void leave_survivors(size_t count, size_t transient, size_t survivor, stream s) {
    block *transients = calloc(count, sizeof *transients);
    CHECK(transients, "out of host memory");
    for (size_t i = 0; i < count; i++) {
        transients[i] = block_alloc(transient, s);
        block_alloc(survivor, s);
    }
    for (size_t i = 0; i < count; i++)
        block_free(transients[i]);
    free(transients);
}

uint64_t work_so_far(void) {
    uint64_t work = sim()->sluice_sim_calls(NULL);
#ifdef SLUICE_CHECKED
    work += sluice_test_steps();
#endif
    return work;
}

void skip_unless_steps_are_counted(void) {
#ifndef SLUICE_CHECKED
    test_skip("only a checked build counts its steps");
#endif
}

void neighbour_leaves(uint64_t left) {
    CHECK(sim()->sluice_sim_neighbour(0, CARD - sim()->sluice_sim_held(0) - left),
          "the card has less free than the neighbour is to leave");
}
