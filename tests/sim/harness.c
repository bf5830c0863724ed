#include "harness.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, SECONDS_BEFORE_HUNG = 120 };

struct Driver cu;

void expect_equal(uint64_t actual, uint64_t expected, const char *text, const char *file,
                  int line) {
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %" PRIu64 ", not %" PRIu64 "\n", file, line, text, actual,
            expected);
    _exit(1);
}

static bool load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        printf("%s\n", dlerror());
        return false;
    }
#define LOAD_CALL(name, parameters) *(void **)&cu.name = dlsym(library, #name);
#define LOAD_CONTROL(result, name, parameters) LOAD_CALL(name, parameters)
    EVERY_CALL(LOAD_CALL)
    SLUICE_SIM_CONTROLS(LOAD_CONTROL)
    return true;
}

/* Returns the child's wait status. CUDA does not survive a fork, so only children start it. */
static int run_in_child(const Test *test, FILE *errors) {
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        alarm(SECONDS_BEFORE_HUNG);
        setenv("SLUICE_SIM", test->setup ? test->setup : "memory=64MiB,devices=2", 1);
        if (!test->cold) {
            OK(cu.cuInit(0));
            use_device(0);
        }
        test->run();
        exit(0);
    }
    int status = 0;
    EQUAL(waitpid(child, &status, 0), child);
    return status;
}

static bool passes(const Test *test) {
    char printed[4096]; /* The end of it. */
    FILE *errors = tmpfile();
    CHECK(errors);
    int status = run_in_child(test, errors);
    if (fseek(errors, 1 - (long)sizeof printed, SEEK_END) != 0)
        rewind(errors);
    printed[fread(printed, 1, sizeof printed - 1, errors)] = '\0';
    fclose(errors);

    const char *wanted = test->aborts ? test->aborts : test->prints;
    bool ended_right =
        test->aborts ? WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT : status == 0;
    bool passed = ended_right && (!wanted || strstr(printed, wanted));
    printf("%s %s\n", passed ? "ok  " : "FAIL", test->name);
    if (!passed)
        printf("wait status %#x; wanted \"%s\"; printed:\n%s", status, wanted ? wanted : "",
               printed);
    return passed;
}

static void start_driver(void) {
    OK(cu.cuInit(0));
}

int run_tests(const Test *tests, size_t count, int argc, char **argv) {
    if (argc < 2) {
        printf("usage: %s DRIVER [TEST]\n", argv[0]);
        return 2;
    }
    bool real = strcmp(argv[1], "libcuda.so.1") == 0;
    if (!load(argv[1]))
        return real ? SKIPPED : 1;
    if (real && run_in_child(&(Test){TEST(start_driver), .cold = true}, stdout) != 0)
        return SKIPPED;
    size_t ran = 0;
    size_t passed = 0;
    for (size_t i = 0; i < count; i++) {
        if (argc == 2 || strcmp(argv[2], tests[i].name) == 0) {
            ran++;
            passed += passes(&tests[i]);
        }
    }
    printf("%zu of %zu passed\n", passed, ran);
    return ran > 0 && passed == ran ? 0 : 1;
}
