/* Each misuse gets a status and a message, and harms nothing: every test keeps live blocks, which
 * the harness checks at its end. */
#include "support/harness.h"

#include <limits.h>
#include <string.h>

static const size_t sizes[] = {1, 4 * KIB, 900 * KIB, 8 * MIB};

static stream stream_with_bystanders(void) {
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        block_alloc(sizes[i], s);
    return s;
}

static void check_not_a_block(void *ptr, stream s) {
    sluice_block_info info = {.size = sizeof info};
    step_rule rule = s.attached ? NEVER_CALLS_DRIVER : NEVER_WAITS;
    CHECK_FAILS(STEP(rule, sluice_free(ptr, s.handle)), SLUICE_INVALID_POINTER, "");
    CHECK_FAILS(sluice_record_stream(ptr, s.handle), SLUICE_INVALID_POINTER, "");
    CHECK_FAILS(sluice_get_block_info(ptr, &info), SLUICE_INVALID_POINTER, "");
    check_counters(0);
}

TEST(a_double_free_is_refused, .card = 256 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_with_bystanders();
    stream other = stream_create();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        block b = block_alloc(sizes[i], s);
        ticket work = hold(s);
        block_free(b);
        check_not_a_block(b.ptr, s);
        check_not_a_block(b.ptr, other);
        go(work);
        /* A block that was cached twice would now be handed out twice. */
        const block next[] = {block_alloc(b.size, s), block_alloc(b.size, s),
                              block_alloc(b.size, other)};
        for (size_t j = 0; j < COUNT_OF(next); j++)
            block_free(next[j]);
        trim(SLUICE_WAIT);
        check_not_a_block(b.ptr, s);
    }
}

typedef struct racing_free {
    void *ptr;
    stream s;
    sluice_status status;
} racing_free;

static void race_to_free(void *item) {
    racing_free *racer = item;
    racer->status = sluice_free(racer->ptr, racer->s.handle);
}

TEST(of_two_racing_frees_one_is_refused, .card = 256 * MIB, .backends = VMM | PLAIN) {
    racing_free racers[] = {{.s = stream_with_bystanders()}, {.s = stream_create()}};
    for (size_t round = 0; round < 200; round++) {
        CHECK_OK(
            sluice_alloc(&racers[0].ptr, sizes[round % COUNT_OF(sizes)], 0, racers[0].s.handle));
        stream_follow(racers[1].s, racers[0].s);
        racers[1].ptr = racers[0].ptr;
        run_threads(race_to_free, racers, sizeof *racers, COUNT_OF(racers));
        CHECK_EQ(min_u64(racers[0].status, racers[1].status), SLUICE_OK);
        CHECK_EQ(max_u64(racers[0].status, racers[1].status), SLUICE_INVALID_POINTER);
        check_counters(0);
    }
}

TEST(foreign_pointers_are_refused, .card = 256 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create_on(0, false);
    CUdeviceptr from_the_driver = 0;
    CUDA(cuMemAlloc_v2, (&from_the_driver, MIB));
    CHECK_FAILS(sluice_free((void *)from_the_driver, s.handle), SLUICE_INVALID_POINTER, "");
    s = stream_create();
    CHECK_FAILS(sluice_free((void *)from_the_driver, s.handle), SLUICE_INVALID_POINTER, "");
    CUDA(cuMemFree_v2, (from_the_driver));

    s = stream_with_bystanders();
    uintptr_t beside = address_of(block_alloc(8 * MIB, s));
    const uintptr_t foreign[] = {
        1, 512, (uintptr_t)&s, beside + GIB, beside + TIB, UINTPTR_MAX, UINTPTR_MAX - 511};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        check_not_a_block((void *)foreign[i], s);
}

TEST(interior_pointers_are_refused, .card = 256 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_with_bystanders();
    const size_t offsets[] = {1, 256, 512, 2 * KIB, 512 * KIB, 2 * MIB, (8 * MIB) - 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        block b = block_alloc(sizes[i], s);
        for (size_t j = 0; j < COUNT_OF(offsets) && offsets[j] < b.usable; j++)
            check_not_a_block((char *)b.ptr + offsets[j], s);
    }
}

TEST(a_stale_pointer_inside_a_newer_block_is_refused, .card = 256 * MIB, .backends = VMM) {
    stream s = stream_create();
    block first = block_alloc(8 * MIB, s);
    block second = block_alloc(8 * MIB, s);
    block_free(first);
    block_free(second);
    CHECK(blocks_overlap(block_alloc(16 * MIB, s), second), "the two did not merge");
    check_not_a_block(second.ptr, s);
}

TEST(bad_devices_are_refused, .card = 256 * MIB, .backends = VMM, .gpu = VMM,
     .streams = UNATTACHED) {
    stream_with_bystanders();
    int count = 0;
    CUDA(cuDeviceGetCount, (&count));
    const int devices[] = {-1, count, 1000, INT_MAX, INT_MIN};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        int device = devices[i];
        void *ptr = &ptr;
        sluice_stats stats = {.size = sizeof stats};
        CHECK_FAILS(sluice_alloc(&ptr, KIB, device, NULL), SLUICE_INVALID_DEVICE, "device");
        CHECK(ptr == NULL, "a failed allocation left %p", ptr);
        CHECK_FAILS(sluice_attach_stream(device, NULL), SLUICE_INVALID_DEVICE, "device");
        CHECK_FAILS(sluice_detach_stream(device, NULL), SLUICE_INVALID_DEVICE, "device");
        CHECK_FAILS(sluice_trim(device, 0, 0, NULL), SLUICE_INVALID_DEVICE, "device");
        CHECK_FAILS(sluice_get_stats(device, &stats), SLUICE_INVALID_DEVICE, "device");
        CHECK_FAILS(sluice_reset_peaks(device), SLUICE_INVALID_DEVICE, "device");
        CHECK_FAILS(sluice_get_backend(device, NULL, NULL), SLUICE_INVALID_DEVICE, "device");
    }
}

TEST(null_out_pointers_are_refused, .card = 256 * MIB, .backends = VMM) {
    stream s = stream_with_bystanders();
    void *ptr = block_alloc(KIB, s).ptr;
    CHECK_FAILS(sluice_alloc(NULL, KIB, 0, s.handle), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_alloc(NULL, 0, 0, s.handle), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_alloc_aligned(NULL, KIB, KIB, 0, s.handle), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_get_stats(0, NULL), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_get_block_info(ptr, NULL), SLUICE_INVALID_ARGUMENT, "NULL");
}

TEST(nothing_is_allocated_and_freed_without_fuss, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    void *ptr = &ptr;
    CHECK_OK(sluice_alloc(&ptr, 0, 0, s.handle));
    CHECK(ptr == NULL, "size 0 gave %p", ptr);
    ptr = &ptr;
    CHECK_OK(sluice_alloc_aligned(&ptr, 0, MIB, 0, s.handle));
    CHECK(ptr == NULL, "size 0 gave %p", ptr);
    CHECK_OK(sluice_free(NULL, s.handle));
    CHECK_EQ(stats_now().held, 0);
}

TEST(absurd_sizes_are_out_of_memory, .card = 256 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_with_bystanders();
    const size_t absurd[] = {SIZE_MAX,
                             SIZE_MAX - 1,
                             SIZE_MAX - 511,
                             SIZE_MAX - (2 * MIB),
                             SIZE_MAX - GIB,
                             SIZE_MAX / 2,
                             (SIZE_MAX / 2) + 1,
                             100 * TIB,
                             TIB,
                             (4 * GIB) + 512};
    for (size_t i = 0; i < COUNT_OF(absurd); i++) {
        block b;
        block_does_not_fit(absurd[i], s, "");
        CHECK_FAILS(block_try_alloc(&b, absurd[i], GIB, s), SLUICE_OUT_OF_MEMORY, "");
    }
    block_alloc(128 * MIB, s);
}

TEST(bad_alignments_are_refused, .card = 256 * MIB, .backends = VMM) {
    stream s = stream_with_bystanders();
    const size_t bad[] = {0, 3, 513, 3 * MIB, 2 * GIB, (SIZE_MAX / 2) + 1, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        void *ptr = &ptr;
        CHECK_FAILS(sluice_alloc_aligned(&ptr, KIB, bad[i], 0, s.handle), SLUICE_INVALID_ARGUMENT,
                    "alignment");
        CHECK(ptr == NULL, "a failed allocation left %p", ptr);
    }
}

TEST(unknown_trim_flags_are_refused, .card = 256 * MIB, .backends = VMM, .streams = UNATTACHED) {
    block_free(block_alloc(32 * MIB, stream_with_bystanders()));
    uint64_t held = stats_now().held;
    const unsigned bad[] = {4, SLUICE_WAIT | 4, 1U << 31, UINT_MAX};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_FAILS(sluice_trim(0, 0, bad[i], NULL), SLUICE_INVALID_ARGUMENT, "flag");
    CHECK_EQ(stats_now().held, held);
}

TEST(a_struct_whose_size_is_not_set_is_refused, .card = 256 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    void *ptr = block_alloc(KIB, stream_with_bystanders()).ptr;
    for (size_t size = 0; size < sizeof size; size++) {
        sluice_stats stats = {.size = size};
        sluice_block_info info = {.size = size};
        CHECK_FAILS(sluice_get_stats(0, &stats), SLUICE_INVALID_ARGUMENT, "size");
        CHECK_FAILS(sluice_get_block_info(ptr, &info), SLUICE_INVALID_ARGUMENT, "size");
        CHECK_EQ(stats.in_use, 0);
        CHECK_EQ(info.requested, 0);
    }
}

static void fail_in_a_new_thread(void *unused) {
    (void)unused;
    CHECK(!*sluice_last_error(), "a new thread has \"%s\"", sluice_last_error());
    CHECK_FAILS(sluice_trim(0, 0, 4, NULL), SLUICE_INVALID_ARGUMENT, "flag");
}

TEST(the_last_error_is_each_threads_own, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    CHECK(!*sluice_last_error(), "before any failure it is \"%s\"", sluice_last_error());
    CHECK_FAILS(sluice_attach_stream(-1, NULL), SLUICE_INVALID_DEVICE, "device");
    const char *message = sluice_last_error();
    run_thread(fail_in_a_new_thread, NULL);
    block_alloc(KIB, stream_create());
    CHECK(strstr(message, "-1") && !strstr(message, "flag"), "it became \"%s\"", message);
}
