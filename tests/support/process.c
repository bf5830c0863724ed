#include "support/harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 16 };

typedef struct job {
    pthread_t thread;
    void (*body)(void *item);
    void *item;
} job;

static size_t thread_count;

static void *run_job(void *argument) {
    const job *work = argument;
    work->body(work->item);
    return NULL;
}

void run_threads(void (*body)(void *item), void *items, size_t item_size, size_t count) {
    job jobs[MAX_THREADS];
    CHECK(count <= MAX_THREADS, "%zu threads are too many", count);
    thread_count = count;
    for (size_t i = 0; i < count; i++) {
        jobs[i] = (job){.body = body, .item = (char *)items + (i * item_size)};
        CHECK_EQ(pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(pthread_join(jobs[i].thread, NULL), 0);
    thread_count = 0;
}

void run_thread(void (*body)(void *item), void *item) {
    run_threads(body, item, 0, 1);
}

bool threads_are_running(void) {
    return thread_count > 1;
}

bool passes_in_child(void (*body)(void *item), void *item) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0, "cannot fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        test_begin();
        body(item);
        test_end();
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status))
        fprintf(stderr, "the child ended with signal %d\n", WTERMSIG(status));
    return status == 0;
}

void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED, "out of host memory");
    return memory;
}

bool is_sanitized(void) {
    return dlsym(RTLD_DEFAULT, "__sanitizer_get_heap_size") != NULL;
}

uint64_t host_memory(void) {
    if (is_sanitized())
        test_skip("a sanitizer changes the use of host memory");
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(line, sizeof line, file), "cannot read /proc/self/statm");
    fclose(file);
    const char *resident_pages = strchr(line, ' ');
    CHECK(resident_pages, "/proc/self/statm has one field");
    return strtoull(resident_pages, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* SplitMix64. */
uint64_t random_below(uint64_t *state, uint64_t bound) {
    *state += 0x9e3779b97f4a7c15U;
    uint64_t bits = *state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return (bits ^ (bits >> 31)) % bound;
}
