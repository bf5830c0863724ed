/* Fails the nth driver call, for every n. The harness accepts success or a clean error from the
 * call that meets the failure, holds the invariants, and then needs that call to succeed. At the
 * end a trim must bring the driver's count to 0. */
#include "support/harness.h"

#include <inttypes.h>

typedef struct attempt {
    uint64_t nth;
    int error;
    bool failure_happened;
    uint64_t pages_moved;
} attempt;

static void grow_move_and_trim(void) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block tiny = block_alloc(KIB, s1);
    block first = block_alloc(6 * MIB, s1);
    block pin = block_alloc(3 * MIB, s2);
    block second = block_alloc(7 * MIB, s2);
    ticket work = hold(s2);
    block_use(first, s2);
    block_free(first);
    block_free(second);
    trim(0);

    block moved = block_alloc(running()->backend == VMM ? 24 * MIB : 8 * MIB, s1);
    go(work);
    block_free(tiny);
    block_hand_over(&pin, s1);
    stream_destroy(s2);
    trim(0);
    block_free(moved);
    block_free(pin);
    block_free(block_alloc(32 * MIB, s1));
    trim(SLUICE_WAIT);
}

static void meet_a_failure(void *item) {
    attempt *current = item;
    inject_failure(current->nth, current->error);
    grow_move_and_trim();
    current->failure_happened = withdraw_failure();
    current->pages_moved = stats_now().pages_moved;
    grow_move_and_trim();
}

static void fail_each_call_with(int error) {
    attempt *current = shared_memory(sizeof *current);
    *current = (attempt){.error = error, .failure_happened = true};
    while (current->failure_happened) {
        current->nth++;
        CHECK(passes_in_child(meet_a_failure, current), "when call %" PRIu64 " fails",
              current->nth);
    }
    CHECK_LE(20, current->nth);
    CHECK_EQ(current->pages_moved > 0, running()->backend == VMM);
}

TEST(any_driver_call_may_fail, .card = 64 * MIB, .limit = 32 * MIB, .settings = "log=off",
     .backends = VMM | PLAIN, .bare = true, .timeout = 300) {
    fail_each_call_with(CUDA_ERROR_UNKNOWN);
}

TEST(any_driver_call_may_run_out_of_memory, .card = 32 * MIB, .settings = "log=off",
     .backends = VMM | PLAIN, .bare = true, .timeout = 300) {
    fail_each_call_with(CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(a_driver_error_names_the_call_and_is_not_out_of_memory, .card = 64 * MIB,
     .backends = VMM | PLAIN) {
    const char *call = running()->backend == VMM ? "cuMemCreate" : "cuMemAlloc_v2";
    const char *name = running()->backend == VMM ? "cuMemCreate" : "cuMemAlloc";
    stream s = stream_create();
    block b;
    block_alloc(KIB, s);
    sim()->sluice_sim_fail(call, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    sluice_status status = block_try_alloc(&b, 32 * MIB, 0, s);
    CHECK_FAILS(status, SLUICE_DRIVER_ERROR, name);
    CHECK_FAILS(status, SLUICE_DRIVER_ERROR, "CUDA_ERROR_ILLEGAL_ADDRESS");
}
