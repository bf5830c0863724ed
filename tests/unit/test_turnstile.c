/* The turnstile holds work for as long as the mover shows signs of life, and no longer. */
#include "base/clock.h"
#include "driver/driver.h"
#include "process/turnstile.h"
#include "settings/expect.h"

#include <pthread.h>
#include <stdatomic.h>

static _Thread_local bool is_inside_sluice;
static atomic_bool has_passed;

bool driver_is_entered(void) {
    return is_inside_sluice;
}

static void *queue_work(void *unused) {
    turnstile_pass();
    atomic_store(&has_passed, true);
    return unused;
}

static pthread_t start_waiting(void) {
    pthread_t worker;
    atomic_store(&has_passed, false);
    turnstile_close();
    EXPECT("the thread starts", pthread_create(&worker, NULL, queue_work, NULL) == 0);
    while (!turnstile_is_wanted())
        clock_sleep(MILLISECOND);
    return worker;
}

static void sluices_own_calls_pass(void) {
    turnstile_close();
    is_inside_sluice = true;
    turnstile_pass();
    is_inside_sluice = false;
    EXPECT("they wake nobody", turnstile_is_closed() && !turnstile_is_wanted());
    turnstile_open();
}

static void work_waits_while_the_mover_lives(void) {
    pthread_t worker = start_waiting();
    for (uint64_t ends = clock_now() + 3500 * MILLISECOND; clock_now() < ends;) {
        turnstile_close();
        clock_sleep(10 * MILLISECOND);
    }
    EXPECT("longer than it would wait in silence", !atomic_load(&has_passed));
    turnstile_open();
    pthread_join(worker, NULL);
    EXPECT("nothing is left wanted", !turnstile_is_wanted());
}

static void work_goes_on_when_the_mover_is_stuck(void) {
    pthread_join(start_waiting(), NULL);
    EXPECT("later work does not wait again", !turnstile_is_closed());
    EXPECT("the mover still learns of the work", turnstile_is_wanted());
}

int main(void) {
    sluices_own_calls_pass();
    work_waits_while_the_mover_lives();
    work_goes_on_when_the_mover_is_stuck();
    return misses > 0;
}
