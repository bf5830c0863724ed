#include "base/simulator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

void simulator_path(const void *neighbour, char path[PATH_MAX]) {
    Dl_info library;
    const char *slash = dladdr(neighbour, &library) ? strrchr(library.dli_fname, '/') : NULL;
    (void)snprintf(path, PATH_MAX, "%.*slibsluice_sim.so",
                   slash ? (int)(slash + 1 - library.dli_fname) : 0,
                   slash ? library.dli_fname : "");
}
