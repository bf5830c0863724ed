/* The promises at full size, as cuMemGetInfo counts them. It counts the whole card, so on a real
 * GPU these must run alone. They are bare, because the harness would set a limit there. */
#include "neighbour.h"
#include "shorthands.h"

#include <stdio.h>

#define LARGEST_PAGE (16 * MIB)

/* Allowed for what the driver keeps for itself, such as page tables. */
#define DRIVERS_OWN (32 * MIB)

static double in_mib(uint64_t bytes) {
    return (double)bytes / (double)MIB;
}

static const char *card_name(void) {
    return running()->simulated ? "simulated" : driver()->name;
}

/* Leaves the driver with nothing to set up for the test's own work, and Sluice not yet started. */
static stream start(const char *settings, uint64_t least_free) {
    card_start();
    if (card_free_bytes() < least_free)
        test_skip("the card has too little free memory");
    CHECK_OK(sluice_configure(settings));
    stream s = stream_create_on(0, false);
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc_v2, (&address, 4 * MIB));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers. */
    buffer warm_up = {.ptr = (void *)(uintptr_t)address, .size = 4 * MIB, .home = s};
    buffer_fill(&warm_up);
    buffer_check(warm_up);
    card_finish();
    CUDA(cuMemFree_v2, (address));
    return s;
}

static uint64_t taken_by_one_tiny_block(const char *settings) {
    stream s = start(settings, 0);
    uint64_t before = card_free_bytes();
    buffer tiny = tagged_buffer(NULL, 4, s);
    uint64_t taken = before - card_free_bytes();
    printf("%s: with %s, 4 bytes take %.1f MiB of %.1f MiB; Sluice counts %.1f MiB\n", card_name(),
           settings, in_mib(taken), in_mib(driver()->total_bytes), in_mib(stats_now().held));
    buffer_check_and_free(tiny);
    card_finish();
    return taken;
}

TEST(one_tiny_allocation_holds_2_mib, .card = 80 * GIB, .backends = VMM, .gpu = VMM,
     .streams = UNATTACHED, .bare = true) {
    CHECK_EQ(taken_by_one_tiny_block("policy=dynamic"), 2 * MIB);
}

TEST(fixed_holds_half_the_card_to_a_page, .card = 81001 * MIB, .backends = VMM, .gpu = VMM,
     .streams = UNATTACHED, .bare = true) {
    uint64_t taken = taken_by_one_tiny_block("policy=fixed,limit=50%");
    uint64_t half = driver()->total_bytes / 2;
    CHECK_LE(half - LARGEST_PAGE, taken);
    CHECK_LE(taken, half + LARGEST_PAGE);
    CHECK_LE(stats_now().held, half);
}

enum { MOST_TENSORS = 2048 };

typedef struct model {
    buffer tensors[MOST_TENSORS];
    size_t count;
} model;

/* Sizes run from 512 bytes to 256 MiB. */
static void load(model *self, const char *tag, uint64_t bytes, uint64_t *seed, stream s) {
    for (self->count = 0; bytes; self->count++) {
        CHECK(self->count < MOST_TENSORS, "too many tensors");
        uint64_t size = 512 * (1 + random_below(seed, (uint64_t)1 << random_below(seed, 20)));
        self->tensors[self->count] = tagged_buffer(tag, min_u64(size, bytes), s);
        bytes -= self->tensors[self->count].size;
    }
}

static void unload(const model *self, const char *tag) {
    for (size_t i = 0; i < self->count; i++)
        buffer_free(self->tensors[i]);
    end_tag(tag);
}

static void check_model(const model *self) {
    for (size_t i = 0; i < self->count; i++)
        buffer_check(self->tensors[i]);
    card_finish();
}

TEST(reloading_a_model_leaves_the_card_as_it_was, .card = 80 * GIB, .backends = VMM, .gpu = VMM,
     .streams = UNATTACHED, .timeout = 120, .bare = true) {
    static model staying;
    static model visiting;
    stream s = start("headroom=256MiB", 12 * GIB);
    uint64_t seed = 1;
    load(&staying, "staying", GIB, &seed, s);
    check_model(&staying);
    uint64_t at_first = card_free_bytes();
    uint64_t worst = 0;
    int rounds = running()->simulated ? 3 : 100;
    for (int round = 0; round < rounds; round++) {
        load(&visiting, "visiting", 10 * GIB, &seed, s);
        CHECK_LE(card_free_bytes() + (10 * GIB), at_first + DRIVERS_OWN);
        unload(&visiting, "visiting");
        uint64_t now = card_free_bytes();
        worst = max_u64(worst, max_u64(now, at_first) - min_u64(now, at_first));
    }
    printf("%s: %d rounds of 10 GiB ended at most %.1f MiB from the start\n", card_name(), rounds,
           in_mib(worst));
    CHECK_LE(worst, DRIVERS_OWN);
    check_model(&staying);
}

static uint64_t time_now(void) {
    return running()->simulated ? sim()->sluice_sim_now() : clock_now();
}

TEST(a_quiet_process_gives_back_its_cache, .card = 80 * GIB, .backends = VMM, .gpu = VMM,
     .streams = ATTACHED, .bare = true) {
    stream s = start("idle=1s,headroom=256MiB", 5 * GIB);
    stream_attach(&s);
    buffer kept = tagged_buffer(NULL, 32 * MIB, s); /* whole pages */
    uint64_t at_first = card_free_bytes();
    buffer small = tagged_buffer(NULL, KIB, s);
    buffer_free(tagged_buffer(NULL, 4 * GIB, s));
    buffer_free(small);
    uint64_t quiet_since = time_now();
    CHECK_LE(card_free_bytes() + (4 * GIB), at_first);
    while (card_free_bytes() < at_first && time_now() - quiet_since < 2 * SECOND)
        pass_time(10 * MILLISECOND);
    printf("%s: with idle=1s, %.1f MiB of 4 GiB were left after %.2f s\n", card_name(),
           in_mib(excess(at_first, card_free_bytes())),
           (double)(time_now() - quiet_since) / (double)SECOND);
    CHECK_LE(at_first, card_free_bytes() + DRIVERS_OWN);
    CHECK_EQ(stats_now().held, kept.size);
    buffer_check_and_free(kept);
    card_finish();
}

static double gigabytes_a_second(uint64_t bytes, uint64_t since) {
    return (double)bytes / (double)(clock_now() - since);
}

/* It copies a part of the buffer out and back in, which leaves it as it was. */
static void print_plain_copy_speed(buffer weights) {
    uint64_t size = min_u64(weights.size, GIB);
    void *host = card_pinned_memory(size);
    uint64_t since = clock_now();
    CUDA(cuMemcpyDtoHAsync_v2, (host, (uintptr_t)weights.ptr, size, weights.home.handle));
    CUDA(cuStreamSynchronize, (weights.home.handle));
    double out = gigabytes_a_second(size, since);
    since = clock_now();
    CUDA(cuMemcpyHtoDAsync_v2, ((uintptr_t)weights.ptr, host, size, weights.home.handle));
    CUDA(cuStreamSynchronize, (weights.home.handle));
    printf("%s: a plain pinned copy, %.1f GB/s out and %.1f GB/s in\n", card_name(), out,
           gigabytes_a_second(size, since));
}

static void print_second_pause_speed(buffer weights) {
    uint64_t since = clock_now();
    CHECK_OK(sluice_pause("model", 0));
    double out = gigabytes_a_second(weights.size, since);
    since = clock_now();
    CHECK_OK(sluice_resume("model"));
    printf("%s: a second pause, %.1f GB/s, and its resume, %.1f GB/s\n", card_name(), out,
           gigabytes_a_second(weights.size, since));
}

TEST(another_process_can_take_paused_memory, .card = GIB, .backends = VMM, .gpu = VMM,
     .streams = UNATTACHED, .timeout = 120, .bare = true) {
    /* A simulated pause fills real host memory too. */
    uint64_t size = running()->simulated ? 40 * MIB : 20 * GIB;
    uint64_t margin = size / 20; /* for the driver's own tables */
    neighbour_start();
    buffer weights = tagged_buffer("model", size, start("", size + (2 * margin)));
    card_finish();
    CHECK(neighbour_takes(card_free_bytes() - margin), "the neighbour cannot fill the card");
    CHECK(!neighbour_takes(size), "the card was not full");

    uint64_t before = card_free_bytes();
    CHECK_OK(sluice_pause("model", 0));
    printf("%s: pausing %.1f MiB raised the card's free memory from %.1f to %.1f MiB\n",
           card_name(), in_mib(size), in_mib(before), in_mib(card_free_bytes()));
    CHECK(neighbour_takes(size), "the paused memory did not reach the other process");
    CHECK_FAILS(sluice_resume("model"), SLUICE_OUT_OF_MEMORY, "outside Sluice");
    neighbour_gives_back();
    CHECK_OK(sluice_resume("model"));
    buffer_check(weights);
    card_finish();
    neighbour_stop();

    buffer_fill(&weights);
    card_finish();
    print_second_pause_speed(weights);
    print_plain_copy_speed(weights);
    buffer_check_and_free(weights);
    card_finish();
}
