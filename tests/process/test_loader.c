/* A library's constructor calls Sluice while another thread, in Sluice, waits for the loader. */
#include "support/harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#define BARE .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED, .bare = true, .timeout = 20

static void (*contested_call)(void);
static sem_t is_constructing;

__attribute__((visibility("default"))) void in_constructor(void) {
    sem_post(&is_constructing);
    usleep(200 * 1000); /* for the other thread to reach the loader */
    contested_call();
}

static void *load_library(void *unused) {
    CHECK(dlopen(CONSTRUCTOR_LIBRARY, RTLD_NOW), "%s", dlerror());
    return unused;
}

static void call_from_both(void (*call)(void)) {
    pthread_t loader;
    contested_call = call;
    sem_init(&is_constructing, 0, 0);
    CHECK_EQ(pthread_create(&loader, NULL, load_library, NULL), 0);
    sem_wait(&is_constructing);
    call();
    CHECK_EQ(pthread_join(loader, NULL), 0);
}

static void allocate(void) {
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, KIB, 0, NULL));
}

static void run_out(void) {
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, GIB, 0, NULL), SLUICE_OUT_OF_MEMORY, "");
}

static uint64_t allocations(void) {
    sluice_stats stats = {.size = sizeof stats};
    CHECK_OK(sluice_get_stats(0, &stats));
    return stats.allocations;
}

TEST(a_constructor_may_race_the_first_call, BARE) {
    CHECK_OK(sluice_configure("driver=sim"));
    call_from_both(allocate);
    CHECK_EQ(allocations(), 2);
}

TEST(a_constructor_may_race_the_first_context, BARE) {
    CHECK_OK(sluice_configure("driver=" LOADING_DRIVER));
    CHECK_EQ(allocations(), 0);
    call_from_both(allocate);
    CHECK_EQ(allocations(), 2);
}

TEST(a_constructor_may_race_the_first_report_of_neighbours, BARE) {
    CHECK_OK(sluice_configure("driver=sim,limit=32MiB"));
    allocate();
    call_from_both(run_out);
}
