/* Counting threads by name, which on a real driver counts its contexts. */
#include "base/thread.h"
#include "settings/expect.h"

#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

static void *sleep_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

int main(void) {
    const char *names[] = {"cuda-EvtHandlr", "cuda-EvtHandlr2", "cuda-Evt", "cuda-EvtHandlr"};
    EXPECT("none", thread_count_named(names[0]) == 0);
    for (size_t i = 0; i < COUNT(names); i++)
        EXPECT(names[i], thread_start_detached(names[i], sleep_for_ever, NULL) == 0);
    EXPECT("twice", thread_count_named(names[0]) == 2);
    EXPECT("of the longest kind", thread_count_named(names[1]) == 1);

    struct rlimit usual;
    EXPECT("limit", getrlimit(RLIMIT_NOFILE, &usual) == 0);
    EXPECT("limit", setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}) == 0);
    EXPECT("with no file to spare", thread_count_named(names[0]) == UINT_MAX);
    EXPECT("limit", setrlimit(RLIMIT_NOFILE, &usual) == 0);
    return misses != 0;
}
