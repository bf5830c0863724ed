#include "harness.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, SECONDS_BEFORE_HUNG = 120, MOST_FAILURES = 30 };

struct Driver cu;

/* In memory that every process of a test shares. */
static struct Progress {
    atomic_int failures;
    atomic_size_t passed_before; /* How many tests passed before the one that is running. */
} * progress;

/* Outside run_tests, the first failure ends the program. */
static void count_failure(void) {
    if (!progress || ++progress->failures >= MOST_FAILURES)
        _exit(1);
}

void expect_equal(uint64_t actual, uint64_t expected, const char *text, const char *file,
                  int line) {
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %" PRIu64 ", not %" PRIu64 "\n", file, line, text, actual,
            expected);
    count_failure();
}

void expect_below(uint64_t low, uint64_t high, const char *text, const char *file, int line) {
    if (low < high)
        return;
    fprintf(stderr, "%s:%d: %s is false of %" PRIu64 " and %" PRIu64 "\n", file, line, text, low,
            high);
    count_failure();
}

bool load_driver(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        printf("%s\n", dlerror());
        return false;
    }
#define LOAD_CALL(name, parameters) *(void **)&cu.name = dlsym(library, #name);
#define LOAD_CONTROL(result, name, parameters) LOAD_CALL(name, parameters)
    CUDA_ALL_CALLS(LOAD_CALL)
    SLUICE_SIM_CONTROLS(LOAD_CONTROL)
    return true;
}

/* Stops after a test that fails, since that may have left the driver in any state. */
static void run_here(const Test *tests, size_t count) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setenv("SLUICE_SIM", tests->setup ? tests->setup : "memory=64MiB,devices=2", 1);
    if (cu.sluice_sim_hold)
        unsetenv("CUDA_VISIBLE_DEVICES");
    for (size_t i = 0; i < count && progress->failures == 0; i++) {
        progress->passed_before = i;
        alarm(SECONDS_BEFORE_HUNG);
        if (!tests->cold) {
            OK(cu.cuInit(0));
            use_device(0);
        }
        if (tests[i].prepare)
            tests[i].prepare();
        tests[i].run();
    }
}

/* Returns the child's wait status. CUDA does not survive a fork, so only children start it. */
static int run_in_child(const Test *tests, size_t count, FILE *errors) {
    progress->failures = 0;
    progress->passed_before = 0;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        run_here(tests, count);
        exit(0);
    }
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static bool judge(const Test *test, int status, FILE *errors) {
    char printed[8192]; /* The end of it. */
    if (fseek(errors, 1 - (long)sizeof printed, SEEK_END) != 0)
        rewind(errors);
    printed[fread(printed, 1, sizeof printed - 1, errors)] = '\0';

    const char *wanted = test->aborts ? test->aborts : test->prints;
    bool ended_right =
        test->aborts ? WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT : status == 0;
    bool passed = ended_right && progress->failures == 0 && (!wanted || strstr(printed, wanted));
    printf("%s %s\n", passed ? "ok  " : "FAIL", test->name);
    if (!passed)
        printf("wait status %#x; wanted \"%s\"; printed:\n%s", status, wanted ? wanted : "",
               printed);
    return passed;
}

/* Runs the first test and as many as can follow it in one process. Returns how many ran. */
static size_t run_group(const Test *tests, size_t count, size_t *passed) {
    size_t together = 1;
    while (together < count && tests->shared && tests[together].shared)
        together++;
    FILE *errors = tmpfile();
    if (!errors) {
        perror("tmpfile");
        exit(1);
    }
    int status = run_in_child(tests, together, errors);
    size_t last = progress->passed_before;
    for (size_t i = 0; i < last; i++)
        printf("ok   %s\n", tests[i].name);
    *passed += last + judge(&tests[last], status, errors);
    fclose(errors);
    return last + 1;
}

static void start_driver(void) {
    OK(cu.cuInit(0));
}

static bool driver_starts(void) {
    return run_in_child(&(Test){TEST(start_driver), .cold = true}, 1, stdout) == 0 &&
           progress->failures == 0;
}

int run_tests(const Test *tests, size_t count, int argc, char **argv) {
    if (argc < 2) {
        printf("usage: %s DRIVER [TEST]\n", argv[0]);
        return 2;
    }
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        return 1;
    bool real = strcmp(argv[1], "libcuda.so.1") == 0;
    if (!load_driver(argv[1]))
        return real ? SKIPPED : 1;
    if (real && !driver_starts())
        return SKIPPED;
    size_t ran = 0;
    size_t passed = 0;
    while (argc == 2 && ran < count)
        ran += run_group(tests + ran, count - ran, &passed);
    for (size_t i = 0; argc > 2 && i < count; i++)
        if (strcmp(argv[2], tests[i].name) == 0)
            ran += run_group(tests + i, 1, &passed);
    printf("%zu of %zu passed\n", passed, ran);
    return ran > 0 && passed == ran ? 0 : 1;
}
