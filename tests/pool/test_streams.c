/* Memory passes between streams in order, and the host does not wait for it. */
#include "support/harness.h"

static const size_t small_and_large[] = {4 * KIB, 8 * MIB};

TEST(two_clients_take_turns_with_most_of_the_card, .card = 64 * MIB, .backends = VMM | PLAIN,
     .gpu = VMM | PLAIN) {
    const stream clients[] = {stream_create(), stream_create()};
    for (int turn = 0; turn < 200; turn++)
        block_free(block_alloc(48 * MIB, clients[turn % 2]));
}

TEST(clients_take_turns_while_nothing_finishes, .card = 64 * MIB, .backends = VMM, .gpu = VMM) {
    const stream clients[] = {stream_create(), stream_create(), stream_create()};
    hold(clients[0]);
    for (size_t turn = 0; turn < 30; turn++)
        block_free(block_alloc(48 * MIB, clients[turn % COUNT_OF(clients)]));
    CHECK(stream_is_held_up(clients[2]), "it is not ordered behind the others");
    CHECK_EQ(stats_now().host_waits, 0);
}

TEST(a_freed_block_serves_its_own_stream_at_once, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    hold(s);
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block first = block_alloc(small_and_large[i], s);
        uint64_t held = stats_now().held;
        for (int round = 0; round < 1000; round++) {
            block_free(first);
            first = block_alloc(small_and_large[i], s);
        }
        CHECK_EQ(stats_now().held, held);
    }
    CHECK(stream_is_held_up(s), "the host waited for it");
}

TEST(no_wait_is_inserted_while_the_card_has_room, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream slow = stream_create();
    stream fast = stream_create();
    hold(slow);
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block_free(block_alloc(small_and_large[i], slow));
        block_alloc(small_and_large[i], fast);
        stream_finish(fast);
    }
    CHECK(stream_is_held_up(slow), "the host waited for it");
}

TEST(another_streams_finished_block_comes_before_new_pages, .card = GIB, .backends = VMM | PLAIN) {
    block_free(block_alloc(32 * MIB, stream_create()));
    block_alloc(32 * MIB, stream_create());
    CHECK_EQ(stats_now().peak_held, 32 * MIB);
}

static void pass_over_a_slow_stream(bool slow_frees_first) {
    stream s1 = stream_create();
    stream slow = stream_create();
    stream fast = stream_create();
    block pending = block_alloc(32 * MIB, slow);
    block finished = block_alloc(32 * MIB, fast);
    ticket work = hold(slow);
    block_free(slow_frees_first ? pending : finished);
    block_free(slow_frees_first ? finished : pending);
    stream_finish(fast);

    block served = block_alloc(32 * MIB, s1);
    CHECK_EQ(address_of(served), address_of(finished));
    stream_finish(s1);
    CHECK_EQ(stats_now().host_waits, 0);
    block_free(served);
    go(work);
    trim(SLUICE_WAIT);
}

TEST(one_slow_stream_does_not_block_the_rest, .card = 64 * MIB, .backends = VMM | PLAIN,
     .gpu = VMM) {
    pass_over_a_slow_stream(true);
    pass_over_a_slow_stream(false);
}

TEST(neighbours_pending_on_different_streams_keep_their_fences, .card = 64 * MIB, .backends = VMM) {
    enum { COUNT = 4 };
    for (size_t last = 0; last < COUNT; last++) {
        block quarters[COUNT];
        ticket work[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            quarters[i] = block_alloc(16 * MIB, stream_create());
        for (size_t i = 0; i < COUNT; i++) {
            work[i] = hold(quarters[i].home);
            block_free(quarters[i]);
        }
        block whole = block_alloc(64 * MIB, stream_create());
        for (size_t i = 1; i < COUNT; i++)
            go(work[(last + i) % COUNT]);
        CHECK(stream_is_held_up(whole.home), "it is not ordered behind stream %zu", last);
        go(work[last]);
        block_free(whole);
    }
    CHECK_EQ(stats_now().host_waits, 0);
}

TEST(merged_blocks_keep_the_later_epoch, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    block early = block_alloc(32 * MIB, s);
    block late = block_alloc(32 * MIB, s);
    ticket early_work = hold(s);
    block_free(early);
    CHECK_EQ(trim(0), 0); /* which closes the epoch */
    hold(s);
    block_free(late);
    go(early_work);
    CHECK_LE(trim(0), 32 * MIB);
    CHECK(stream_is_held_up(block_alloc(64 * MIB, stream_create()).home), "it lost the fence");
}

TEST(a_moved_page_brings_every_streams_fence, .card = 64 * MIB, .backends = VMM, .gpu = VMM) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    stream s3 = stream_create();
    block a = block_alloc(MIB, s1);
    block b = block_alloc(MIB, s2);
    CHECK_EQ(stats_now().held, 2 * MIB);
    /* The arena now ends 1.5 MiB short of the card, so the next request takes half of a's page. */
    block_alloc((60 * MIB) + (512 * KIB), s1);
    hold(s2);
    block_free(a);
    block_free(b);

    block_alloc((2 * MIB) + (512 * KIB), s1);
    CHECK_EQ(stats_now().pages_moved, 1);
    CHECK(stream_is_held_up(s1), "the requester is not ordered behind the page's other stream");
    block_alloc(MIB, s3);
    CHECK(stream_is_held_up(s3), "the page's leftover lost its fence");
    CHECK_EQ(stats_now().host_waits, 0);
}

TEST(a_page_of_small_blocks_waits_for_every_stream, .card = 64 * MIB, .backends = VMM) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block a = block_alloc(512 * KIB, s1);
    block b = block_alloc(512 * KIB, s2);
    block_alloc(60 * MIB, s1);
    hold(s2);
    block_free(a);
    block_free(b);
    block_alloc(3 * MIB, s1);
    block_alloc(MIB, stream_create());
}

TEST(a_vacated_address_serves_nobody_until_it_is_unmapped, .card = 64 * MIB, .settings = "slack=0",
     .backends = VMM, .gpu = VMM) {
    stream s = stream_create();
    block p = block_alloc(16 * MIB, s);
    block_alloc(2 * MIB, s);
    ticket work = hold(s);
    block_free(p);
    block_alloc(18 * MIB, s);
    CHECK_EQ(stats_now().pages_moved, 8);

    CHECK(!blocks_overlap(block_alloc(16 * MIB, s), p), "a hit on the old address");
    CHECK_EQ(trim(0), 0);
    CHECK_EQ(stats_now().held, 36 * MIB);
    CHECK_EQ(stats_now().host_waits, 0);
    go(work);
}

TEST(pages_move_again_and_again_under_held_work, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    hold(s);
    block_alloc(2 * MIB, s);
    for (size_t size = 40 * MIB; size > 8 * MIB; size -= 2 * MIB) {
        block hole = block_alloc(size / 2, s);
        block pin = block_alloc(2 * MIB, s);
        block_free(hole);
        block_free(block_alloc(58 * MIB, s));
        block_free(pin);
        trim(0);
    }
    CHECK_LE(1, stats_now().pages_moved);
    CHECK_EQ(stats_now().host_waits, 0);
}

TEST(a_block_belongs_to_the_stream_that_frees_it, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream first = stream_create();
    stream second = stream_create();
    hold(second);
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block b = block_alloc(small_and_large[i], first);
        block_hand_over(&b, second);
        block_free(b);
        CHECK(!blocks_overlap(block_alloc(b.size, first), b), "it is still in use");
        stream_finish(first);
        CHECK(blocks_overlap(block_alloc(b.size, second), b), "it did not serve its new stream");
    }
}

TEST(a_block_freed_on_another_stream_keeps_the_fences_it_inherited, .card = 64 * MIB,
     .backends = VMM) {
    stream slow = stream_create();
    stream middle = stream_create();
    stream last = stream_create();
    block p = block_alloc(64 * MIB, slow);
    hold(slow);
    block_free(p);

    void *untouched = NULL;
    CHECK_OK(sluice_alloc(&untouched, 64 * MIB, 0, middle.handle));
    CHECK_OK(sluice_free(untouched, last.handle));
    CHECK_EQ(trim(0), 0);
    block_alloc(64 * MIB, last);
    CHECK(stream_is_held_up(last), "it is not ordered behind the block's first user");
}

static void free_block(void *item) {
    block_free(*(block *)item);
}

TEST(any_thread_may_free, .card = 64 * MIB, .backends = VMM | PLAIN) {
    enum { COUNT = 8 };
    block blocks[COUNT];
    stream s = stream_create();
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = block_alloc(small_and_large[i % 2], s);
    ticket work = hold(s);
    run_threads(free_block, blocks, sizeof *blocks, COUNT);
    CHECK_EQ(stats_now().in_use, 0);
    CHECK_EQ(trim(0), 0);
    go(work);
    block_alloc(64 * MIB, stream_create());
}

static void allocate_and_free_many(void *unused) {
    (void)unused;
    stream s = stream_create();
    for (size_t round = 0; round < 200; round++) {
        block large = block_alloc((1 + (round % 5)) * MIB, s);
        block_free(block_alloc(1 + (round * 1000), s));
        block_free(large);
    }
    stream_destroy(s);
}

TEST(threads_share_a_tight_card, .card = 64 * MIB, .backends = VMM, .gpu = VMM) {
    run_threads(allocate_and_free_many, NULL, 0, 6);
    CHECK_EQ(stats_now().allocations, 6 * 400);
}
