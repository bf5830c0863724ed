/* Stands in for any program that a page starts, and fails unless Sluice serves it. Under the
 * launcher it asks the driver for its memory. With --stay it lasts until its input ends. */
#include "driver/cuda_abi.h"

#include <dlfcn.h>
#include <sluice.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 4 << 20 };

#define DECLARE(name, parameters) CUresult name parameters;
CUDA_ALL_CALLS(DECLARE)

#define CALL(driver, name, ...) ((__typeof__(&name))dlsym(driver, #name))(__VA_ARGS__)

static bool allocate_from_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext context;
    CUdeviceptr address;
    return driver && !CALL(driver, cuInit, 0) &&
           !CALL(driver, cuDevicePrimaryCtxRetain, &context, 0) &&
           !CALL(driver, cuCtxSetCurrent, context) &&
           !CALL(driver, cuMemAllocAsync, &address, SIZE, NULL);
}

static bool allocate_from_sluice(void) {
    void *block;
    return sluice_alloc(&block, SIZE, 0, NULL) == SLUICE_OK;
}

int main(int argc, char **argv) {
    bool allocated = getenv("SLUICE_RUN") ? allocate_from_driver() : allocate_from_sluice();
    sluice_stats stats = {.size = sizeof stats};
    if (!allocated || sluice_get_stats(0, &stats) != SLUICE_OK || stats.in_use != SIZE) {
        (void)fprintf(stderr, "%s is not on Sluice. %s\n", argv[0], sluice_last_error());
        return EXIT_FAILURE;
    }
    if (argc == 2 && strcmp(argv[1], "--stay") == 0) {
        puts("ready");
        (void)fflush(stdout);
        (void)getchar();
    }
    return EXIT_SUCCESS;
}
