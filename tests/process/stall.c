#include "stall.h"

#include "support/harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

static struct {
    pthread_t thread;
    void (*body)(void *item);
    sem_t has_arrived, may_go_on;
} stall;

static _Thread_local bool is_due;

static void wait_if_due(void) {
    if (!is_due)
        return;
    is_due = false;
    sem_post(&stall.has_arrived);
    sem_wait(&stall.may_go_on);
}

void stall_prepare(void) {
    void *library = dlopen(STALLING_DRIVER, RTLD_NOW | RTLD_LOCAL);
    CHECK(library, "%s", dlerror());
    void (**hook)(void) = (void (**)(void))dlsym(library, "before_slow_call");
    CHECK(hook, "%s", dlerror());
    *hook = wait_if_due;
    sem_init(&stall.has_arrived, 0, 0);
    sem_init(&stall.may_go_on, 0, 0);
    CHECK_OK(sluice_configure("driver=" STALLING_DRIVER));
}

static void *run(void *item) {
    is_due = true;
    stall.body(item);
    CHECK(!is_due, "the thread made no slow driver call");
    return NULL;
}

void stall_begin(void (*body)(void *item), void *item) {
    stall.body = body;
    CHECK_EQ(pthread_create(&stall.thread, NULL, run, item), 0);
    sem_wait(&stall.has_arrived);
}

void stall_end(void) {
    sem_post(&stall.may_go_on);
    CHECK_EQ(pthread_join(stall.thread, NULL), 0);
}
