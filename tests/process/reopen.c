/* Closes the library while it has blocks and a running thread, and opens it again. */
#include "sluice.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define EXPECT(condition) expect((condition), #condition)

enum { KEPT = 2 << 20, FREED = 16 << 20 };

typedef struct library {
    void *handle;
    __typeof__(sluice_alloc) *alloc;
    __typeof__(sluice_free) *free;
    __typeof__(sluice_get_stats) *get_stats;
} library;

static void expect(int holds, const char *text) {
    if (holds)
        return;
    fprintf(stderr, "failed: %s\n", text);
    exit(EXIT_FAILURE);
}

static void find(void *handle, const char *name, void *function) {
    void *found = dlsym(handle, name);
    expect(found != NULL, name);
    memcpy(function, (const void *)&found, sizeof found);
}

static library open_library(const char *path) {
    library opened = {.handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)};
    expect(opened.handle != NULL, path);
    find(opened.handle, "sluice_alloc", (void *)&opened.alloc);
    find(opened.handle, "sluice_free", (void *)&opened.free);
    find(opened.handle, "sluice_get_stats", (void *)&opened.get_stats);
    return opened;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    EXPECT(dlclose(open_library(argv[1]).handle) == 0);

    library sluice = open_library(argv[1]);
    void *kept = NULL;
    void *freed = NULL;
    EXPECT(sluice.alloc(&kept, KEPT, 0, NULL) == SLUICE_OK);
    EXPECT(sluice.alloc(&freed, FREED, 0, NULL) == SLUICE_OK);
    EXPECT(sluice.free(freed, NULL) == SLUICE_OK);

    /* The background thread gives the idle pages back while the library is closed. */
    sluice_stats stats = {.size = sizeof stats};
    do {
        EXPECT(dlclose(sluice.handle) == 0);
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
        sluice = open_library(argv[1]);
        EXPECT(sluice.get_stats(0, &stats) == SLUICE_OK);
        EXPECT(stats.in_use == KEPT);
    } while (stats.held > KEPT);

    EXPECT(sluice.free(kept, NULL) == SLUICE_OK);
    EXPECT(dlclose(sluice.handle) == 0);
    return EXIT_SUCCESS;
}
