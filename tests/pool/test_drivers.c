/* Old drivers, drivers without the features, and no driver. */
#include "support/harness.h"

#include <string.h>

static void count_warnings(sluice_log_level level, const char *message, void *count) {
    (void)message;
    *(int *)count += level == SLUICE_LOG_WARN;
}

static void check_backend(const char *expected, const char *words_of_the_reason) {
    const char *name = NULL;
    const char *reason = NULL;
    CHECK_OK(STEP(MAY_WAIT, sluice_get_backend(0, &name, &reason)));
    CHECK(strcmp(name, expected) == 0, "the back end is %s, because %s", name, reason);
    CHECK(*reason && strcasestr(reason, words_of_the_reason), "the reason is \"%s\"", reason);
    CHECK_OK(sluice_get_backend(0, NULL, NULL));
}

static void move_pages(void) {
    stream s = stream_create();
    block hole = block_alloc(30 * MIB, s);
    block_alloc(2 * MIB, s);
    block_alloc(KIB, s);
    block_free(hole);
    block_alloc(60 * MIB, s);
    CHECK_LE(1, stats_now().pages_moved);
}

TEST(a_current_driver_gets_vmm, .card = 64 * MIB, .backends = AUTO, .gpu = AUTO,
     .streams = UNATTACHED) {
    check_backend("vmm", "");
    CHECK_EQ(stats_now().held, 0);
    move_pages();
}

TEST(a_named_back_end_is_used, .card = 64 * MIB, .backends = VMM | PLAIN, .streams = UNATTACHED) {
    check_backend(running()->backend == VMM ? "vmm" : "plain", "");
    block_alloc(KIB, stream_create());
    CHECK_EQ(sim()->sluice_sim_calls("cuMemCreate") > 0, running()->backend == VMM);
}

TEST(driver_11_0_gets_vmm, .card = 64 * MIB, .simulator = "version=11.0", .backends = AUTO) {
    move_pages();
    check_backend("vmm", "");
}

TEST(driver_10_2_gets_vmm, .card = 64 * MIB, .simulator = "version=10.2", .backends = AUTO) {
    move_pages();
    check_backend("vmm", "");
}

static void check_fallback(const char *words_of_the_reason) {
    static int warnings;
    CHECK_OK(sluice_set_log_callback(count_warnings, &warnings));
    for (int round = 0; round < 3; round++) {
        block_free(block_alloc(64 * MIB, stream_create()));
        trim(SLUICE_WAIT);
    }
    check_backend("plain", words_of_the_reason);
    CHECK_EQ(warnings, 1);
}

TEST(a_driver_before_vmm_falls_back_and_says_so_once, .card = 64 * MIB, .simulator = "version=10.1",
     .backends = AUTO) {
    check_fallback("driver");
}

TEST(a_card_without_vmm_falls_back_and_says_so_once, .card = 64 * MIB, .simulator = "vmm=no",
     .backends = AUTO) {
    check_fallback("virtual memory");
}

TEST(a_card_that_refuses_vmm_falls_back_and_says_so_once, .card = 64 * MIB,
     .simulator = "vmm=refused", .backends = AUTO) {
    check_fallback("NOT_SUPPORTED");
}

TEST(a_full_card_is_no_reason_to_fall_back, .card = 64 * MIB, .backends = AUTO,
     .streams = UNATTACHED) {
    CHECK(sim()->sluice_sim_neighbour(0, 64 * MIB), "the card is not empty");
    block_does_not_fit(KIB, stream_create(), "");
    CHECK(sim()->sluice_sim_neighbour(0, 0), "the neighbour cannot free");
    check_backend("vmm", "");
    move_pages();
}

static void check_vmm_is_an_error(void) {
    card_start();
    for (int attempt = 0; attempt < 2; attempt++) {
        block b;
        CHECK_FAILS(block_try_alloc(&b, KIB, 0, (stream){0}), SLUICE_UNSUPPORTED, "vmm");
        CHECK_FAILS(sluice_get_backend(0, NULL, NULL), SLUICE_UNSUPPORTED, "vmm");
    }
    CHECK_OK(sluice_configure("backend=plain"));
    block_alloc(KIB, stream_create());
    test_end();
}

TEST(naming_vmm_on_a_card_without_it_is_an_error, .card = 64 * MIB, .simulator = "vmm=no",
     .backends = VMM, .streams = UNATTACHED, .bare = true) {
    check_vmm_is_an_error();
}

TEST(naming_vmm_on_a_card_that_refuses_it_is_an_error, .card = 64 * MIB, .simulator = "vmm=refused",
     .backends = VMM, .streams = UNATTACHED, .bare = true) {
    check_vmm_is_an_error();
}

TEST(refused_reservations_get_smaller, .card = 64 * MIB, .simulator = "reserve=128MiB",
     .backends = AUTO) {
    move_pages();
    check_backend("vmm", "");
}

TEST(a_small_reservation_is_recycled, .card = 64 * MIB, .simulator = "reserve=128MiB",
     .backends = VMM) {
    stream s = stream_create();
    hold(s);
    for (size_t round = 0; round < 200; round++) {
        block hole = block_alloc((10 + (round % 20)) * MIB, s);
        block pin = block_alloc(2 * MIB, s);
        block_free(hole);
        block_free(block_alloc(58 * MIB, s));
        block_free(pin);
        hold(s);
    }
}

TEST(running_out_of_addresses_is_a_reason_of_its_own, .card = GIB, .simulator = "reserve=128MiB",
     .backends = VMM, .streams = UNATTACHED) {
    stream s = stream_create();
    block_does_not_fit(512 * MIB, s, "address");
    block_alloc(128 * MIB, s);
}

static void check_calls_say_no_driver(const char *words) {
    for (int attempt = 0; attempt < 2; attempt++) {
        void *ptr = &ptr;
        CHECK_FAILS(sluice_alloc(&ptr, KIB, 0, NULL), SLUICE_NO_DRIVER, words);
        CHECK(ptr == NULL, "a failed allocation left %p", ptr);
        CHECK_FAILS(sluice_attach_stream(0, NULL), SLUICE_NO_DRIVER, words);
        CHECK_FAILS(sluice_get_backend(0, NULL, NULL), SLUICE_NO_DRIVER, words);
        CHECK_FAILS(sluice_free(&attempt, NULL), SLUICE_INVALID_POINTER, "");
        CHECK_OK(sluice_free(NULL, NULL));
    }
}

TEST(a_missing_driver_is_an_error_that_names_it, .card = 64 * MIB, .backends = AUTO,
     .streams = UNATTACHED, .bare = true) {
    CHECK_OK(sluice_configure("driver=libno-such-driver.so.1"));
    check_calls_say_no_driver("libno-such-driver.so.1");

    CHECK_OK(sluice_configure("driver=sim"));
    test_begin();
    block_alloc(KIB, stream_create());
    test_end();
}

TEST(a_library_that_is_no_driver_is_an_error, .card = 64 * MIB, .backends = AUTO,
     .streams = UNATTACHED, .bare = true) {
    CHECK_OK(sluice_configure("driver=libm.so.6"));
    check_calls_say_no_driver("libm.so.6");
}

TEST(a_driver_without_a_gpu_is_an_error, .card = 64 * MIB, .simulator = "devices=0",
     .backends = AUTO, .streams = UNATTACHED, .bare = true) {
    check_calls_say_no_driver("");
}
