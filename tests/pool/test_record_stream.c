/* sluice_record_stream. */
#include "support/harness.h"

static const size_t small_and_large[] = {4 * KIB, 8 * MIB};

/* The freed block serves neither its own stream nor a trim until `work` is let go. */
static void check_pending_until(block freed, ticket work) {
    CHECK_EQ(trim(0), 0);
    block next = block_alloc(freed.size, freed.home);
    CHECK(!blocks_overlap(next, freed), "%zu bytes were reused while in use", freed.size);
    stream_finish(freed.home);
    block_free(next);
    go(work);
    trim(SLUICE_WAIT);
    CHECK_EQ(stats_now().held, 0);
}

TEST(recorded_blocks_make_the_gpu_wait_not_the_host, .card = 64 * MIB, .backends = VMM,
     .gpu = VMM) {
    /* A real driver blocks the host once about a thousand commands are queued on a stream. */
    int rounds = running()->simulated ? 100 : 25;
    stream s1 = stream_create();
    stream s2 = stream_create();
    ticket work = hold(s2);
    for (int round = 0; round < rounds; round++) {
        block p = block_alloc(16 * MIB, s1);
        block_use(p, s2);
        block_free(p);
    }
    CHECK(stream_is_held_up(s1), "it is not ordered behind the recorded stream");
    CHECK_EQ(stats_now().host_waits, 0);
    go(work);
    stream_finish(s1);
}

TEST(a_recorded_block_is_pending_for_its_own_stream_too, .card = 64 * MIB,
     .backends = VMM | PLAIN) {
    stream user = stream_create();
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block p = block_alloc(small_and_large[i], stream_create());
        ticket work = hold(user);
        block_use(p, user);
        block_free(p);
        check_pending_until(p, work);
    }
}

TEST(attached_and_unattached_streams_record_on_each_other, .card = 64 * MIB,
     .backends = VMM | PLAIN) {
    stream user = stream_create_on(0, running()->streams != ATTACHED);
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block p = block_alloc(small_and_large[i], stream_create());
        ticket work = hold(user);
        block_use(p, user);
        block_free(p);
        check_pending_until(p, work);
    }
}

TEST(a_recorded_stream_may_die_first, .card = 64 * MIB, .backends = VMM | PLAIN, .gpu = VMM) {
    stream owner = stream_create();
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        stream user = stream_create();
        block p = block_alloc(small_and_large[i], owner);
        ticket work = hold(user);
        block_use(p, user);
        stream_destroy(user);
        block_free(p);
        check_pending_until(p, work);
    }
}

TEST(an_attached_stream_is_covered_up_to_the_free, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = ATTACHED) {
    stream user = stream_create();
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block p = block_alloc(small_and_large[i], stream_create());
        block_record(p, user);
        trim(SLUICE_WAIT); /* a fence between the record and the work must not end the cover */
        ticket work = hold(user);
        block_read(p, user);
        block_free(p);
        check_pending_until(p, work);
    }
}

TEST(an_attached_stream_is_covered_up_to_its_detach, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = ATTACHED) {
    stream user = stream_create();
    block p = block_alloc(8 * MIB, stream_create());
    block_record(p, user);
    ticket work = hold(user);
    block_read(p, user);
    stream_destroy(user);
    stream_create(); /* takes the handle, and has no work */
    block_free(p);
    check_pending_until(p, work);
}

TEST(an_unattached_stream_is_covered_only_for_work_so_far, .card = 64 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    stream user = stream_create();
    block p = block_alloc(8 * MIB, stream_create());
    block_use(p, user);
    hold(user);
    block_free(p);
    CHECK_EQ(trim(0), 8 * MIB);
}

TEST(recording_again_covers_the_later_work, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream user = stream_create();
    block p = block_alloc(8 * MIB, stream_create());
    ticket early = hold(user);
    block_use(p, user);
    ticket late = hold(user);
    block_use(p, user);
    block_free(p);
    go(early);
    check_pending_until(p, late);
}

TEST(every_recorded_stream_is_covered, .card = 64 * MIB, .backends = VMM | PLAIN) {
    enum { USERS = 20 };
    stream users[USERS];
    ticket work[USERS];
    for (size_t i = 0; i < USERS; i++)
        users[i] = stream_create();
    for (size_t last = 0; last < USERS; last++) {
        block p = block_alloc(small_and_large[last % 2], stream_create());
        for (size_t i = 0; i < USERS; i++) {
            work[i] = hold(users[i]);
            block_use(p, users[i]);
        }
        block_free(p);
        for (size_t i = 1; i < USERS; i++)
            go(work[(last + i) % USERS]);
        check_pending_until(p, work[last]);
    }
}

TEST(recording_the_freeing_stream_costs_nothing, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    hold(s);
    block p = block_alloc(24 * MIB, s);
    block_use(p, s);
    block_free(p);
    CHECK_EQ(address_of(block_alloc(24 * MIB, s)), address_of(p));
}

TEST(the_allocating_stream_can_be_recorded_in_place_of_a_wait, .card = 64 * MIB,
     .backends = VMM | PLAIN) {
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        stream first = stream_create();
        block p = block_alloc(small_and_large[i], first);
        block_hand_over(&p, stream_create());
        ticket work = hold(first);
        block_use(p, first);
        block_free(p);
        check_pending_until(p, work);
    }
}

TEST(a_record_ends_with_its_block, .card = 64 * MIB, .backends = VMM) {
    stream owner = stream_create();
    stream user = stream_create();
    for (size_t i = 0; i < COUNT_OF(small_and_large); i++) {
        block p = block_alloc(small_and_large[i], owner);
        block_use(p, user);
        block_free(p);
        trim(SLUICE_WAIT);
        ticket work = hold(user);
        block_free(block_alloc(p.size, owner));
        trim(0);
        CHECK_EQ(stats_now().held, 0);
        go(work);
    }
}
