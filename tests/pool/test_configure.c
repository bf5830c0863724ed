/* sluice_configure and the log. */
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TEST(configuring_does_not_start_cuda, .card = 64 * MIB, .backends = AUTO, .streams = UNATTACHED,
     .bare = true) {
    CHECK_OK(sluice_configure("limit=50%,backend=vmm,headroom=1MiB,log=debug"));
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
    CHECK_OK(sluice_free(NULL, NULL));
    CHECK_EQ(sim()->sluice_sim_calls(NULL), 0);
    CHECK_OK(sluice_get_backend(0, NULL, NULL));
    CHECK_LE(1, sim()->sluice_sim_calls("cuInit"));
}

TEST(a_call_overrides_the_environment_key_by_key, .card = 64 * MIB, .backends = AUTO,
     .streams = UNATTACHED, .bare = true) {
    const char *backend = NULL;
    setenv("SLUICE", "driver=sim,backend=plain,limit=16MiB", 1);
    CHECK_OK(sluice_configure(" LIMIT = 32 mib "));
    CHECK_OK(sluice_get_backend(0, &backend, NULL));
    CHECK(strcmp(backend, "plain") == 0, "the back end is %s", backend);
    CHECK_EQ(stats_now().limit, 32 * MIB);
}

TEST(a_bad_environment_is_an_error_that_names_it, .card = 64 * MIB, .backends = AUTO,
     .streams = UNATTACHED, .bare = true) {
    void *ptr = NULL;
    setenv("SLUICE", "driver=sim,limt=16MiB", 1);
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 0, NULL), SLUICE_INVALID_SETTING, "limt");
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 0, NULL), SLUICE_INVALID_SETTING, "limt");
    CHECK_EQ(sim()->sluice_sim_calls(NULL), 0);
}

TEST(settings_apply_all_or_none, .card = 64 * MIB, .limit = 32 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    block_alloc(KIB, stream_create());
    CHECK_FAILS(sluice_configure("limit=8MiB,slak=0"), SLUICE_INVALID_SETTING, "slak");
    CHECK_FAILS(sluice_configure("limit=8MiB,headroom=50"), SLUICE_INVALID_SETTING, "headroom");
    CHECK_FAILS(sluice_configure("limit=8MiB,backend=plain"), SLUICE_INVALID_SETTING, "backend");
    CHECK_OK(sluice_configure(""));
    CHECK_EQ(stats_now().limit, 32 * MIB);
}

TEST(what_a_device_is_built_on_cannot_change_under_it, .card = 64 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    CHECK_OK(sluice_configure("deterministic=true"));
    CHECK_OK(sluice_configure("deterministic=false"));
    stream s = stream_create();
    block_alloc(KIB, s);
    CHECK_FAILS(sluice_configure("backend=plain"), SLUICE_INVALID_SETTING, "backend");
    CHECK_FAILS(sluice_configure("deterministic=true"), SLUICE_INVALID_SETTING, "deterministic");
    CHECK_FAILS(sluice_configure("driver=libcuda.so.1"), SLUICE_INVALID_SETTING, "driver");
    CHECK_OK(sluice_configure("backend=vmm,deterministic=false,driver=sim,slack=0,log=off"));
    block_alloc(8 * MIB, s);
}

/* The tests below make Sluice warn by taking vmm away. */

typedef struct log_count {
    int messages[SLUICE_LOG_DEBUG + 1];
} log_count;

static log_count logged;

static void count_message(sluice_log_level level, const char *message, void *user) {
    CHECK(level >= SLUICE_LOG_ERROR && level <= SLUICE_LOG_DEBUG, "level %d", (int)level);
    CHECK(*message, "an empty message");
    ((log_count *)user)->messages[level]++;
}

/* Starts the device, fails a request, and returns how many bytes went to standard error. */
static long provoke_messages(void) {
    FILE *file = tmpfile();
    int original = dup(STDERR_FILENO);
    CHECK(file && original >= 0 && dup2(fileno(file), STDERR_FILENO) >= 0, "cannot redirect");
    void *ptr = NULL;
    sluice_status status = sluice_alloc(&ptr, GIB, 0, NULL);
    long written = lseek(STDERR_FILENO, 0, SEEK_CUR);
    dup2(original, STDERR_FILENO);
    close(original);
    fclose(file);
    CHECK_EQ(status, SLUICE_OUT_OF_MEMORY);
    return written;
}

TEST(a_callback_takes_the_place_of_standard_error, .card = 64 * MIB, .simulator = "vmm=no",
     .backends = AUTO, .streams = UNATTACHED) {
    CHECK_OK(sluice_set_log_callback(count_message, &logged));
    CHECK_EQ(provoke_messages(), 0);
    CHECK_LE(1, logged.messages[SLUICE_LOG_WARN]);
    CHECK_EQ(logged.messages[SLUICE_LOG_INFO] + logged.messages[SLUICE_LOG_DEBUG], 0);
}

TEST(no_callback_means_standard_error, .card = 64 * MIB, .simulator = "vmm=no", .backends = AUTO,
     .streams = UNATTACHED) {
    CHECK_OK(sluice_set_log_callback(count_message, &logged));
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
    CHECK_LE(1, provoke_messages());
    CHECK_EQ(logged.messages[SLUICE_LOG_WARN], 0);
}

TEST(the_log_can_be_off, .card = 64 * MIB, .settings = "log=off", .simulator = "vmm=no",
     .backends = AUTO, .streams = UNATTACHED) {
    CHECK_EQ(provoke_messages(), 0);
}

TEST(the_log_level_holds_back_warnings, .card = 64 * MIB, .settings = "log=error",
     .simulator = "vmm=no", .backends = AUTO, .streams = UNATTACHED) {
    CHECK_OK(sluice_set_log_callback(count_message, &logged));
    provoke_messages();
    CHECK_EQ(logged.messages[SLUICE_LOG_WARN], 0);
}

static void call_sluice(sluice_log_level level, const char *message, void *user) {
    static bool inside;
    count_message(level, message, user);
    if (inside)
        return;
    inside = true;
    void *ptr = NULL;
    CHECK_EQ(stats_now().in_use, 0);
    CHECK_OK(sluice_alloc(&ptr, KIB, 0, NULL));
    CHECK_OK(sluice_free(ptr, NULL));
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    CHECK_OK(sluice_configure("slack=0"));
    CHECK_OK(sluice_set_log_callback(call_sluice, user));
    inside = false;
}

TEST(a_callback_may_call_sluice, .card = 64 * MIB, .settings = "log=debug", .simulator = "vmm=no",
     .backends = AUTO, .streams = UNATTACHED, .timeout = 20) {
    void *ptr = NULL;
    CHECK_OK(sluice_set_log_callback(call_sluice, &logged));
    CHECK_FAILS(sluice_alloc(&ptr, GIB, 0, NULL), SLUICE_OUT_OF_MEMORY, "");
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
    CHECK_LE(1, logged.messages[SLUICE_LOG_WARN]);
}
