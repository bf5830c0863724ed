#include "support/card.h"

#include "replay/count_wrong_words.h"
#include "support/stream.h"
#include "support/test.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { HOST_MEMORY_PORTABLE = 1, HOST_MEMORY_MAPPED = 2 };

typedef struct used_device {
    CUcontext context;
    CUfunction kernel;
    uint64_t *wrong_words;
} used_device;

static gpu loaded;
static sim_controls controls;

/* A leaf among the harness's locks. Guards the start of `devices`, which then never change. */
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static used_device devices[MAX_DEVICES];

static void load_control(void *library, const char *name, void *slot) {
    void *function = dlsym(library, name);
    CHECK(function, "the simulator has no %s", name);
    memcpy(slot, (const void *)&function, sizeof function);
}

static void load_controls(void) {
    void *library = dlopen(SIMULATOR_PATH, RTLD_NOW | RTLD_LOCAL);
    CHECK(library, "%s", dlerror());
#define LOAD_CONTROL(result, name, parameters) load_control(library, #name, (void *)&controls.name);
    SLUICE_SIM_CONTROLS(LOAD_CONTROL)
#undef LOAD_CONTROL
}

const sim_controls *sim(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(running()->simulated, "this test needs the simulator's controls");
    pthread_once(&once, load_controls);
    return &controls;
}

const gpu *driver(void) {
    return &loaded;
}

void card_start(void) {
    bool simulated = running()->simulated;
    failure why;
    sluice_status status = gpu_find(&loaded, simulated ? "sim" : "libcuda.so.1", &why);
    if (status == SLUICE_NO_DRIVER && !simulated)
        test_skip(why.message);
    CHECK(status == SLUICE_OK, "%s", why.message);
    card_enter(running()->test->device);
    if (simulated)
        sim()->sluice_sim_waits_let_go(true);
    else
        prepare_gates();
}

void *card_pinned_memory(size_t size) {
    void *memory = NULL;
    CUDA(cuMemHostAlloc, (&memory, size, HOST_MEMORY_PORTABLE | HOST_MEMORY_MAPPED));
    return memset(memory, 0, size);
}

static void start_device(int ordinal) {
    used_device *used = &devices[ordinal];
    CUdevice device = 0;
    CUDA(cuDeviceGet, (&device, ordinal));
    CUDA(cuDevicePrimaryCtxRetain, (&used->context, device));
    CUDA(cuCtxSetCurrent, (used->context));
    used->wrong_words = card_pinned_memory(sizeof *used->wrong_words);
    failure why;
    CHECK(count_wrong_words_load(&loaded, &used->kernel, &why) == SLUICE_OK, "%s", why.message);
    if (!running()->simulated) {
        /* A first launch may wait for the whole device, so it must come before any hold. */
        card_check_words(ordinal, used->wrong_words, 1, 0, NULL);
        CUDA(cuCtxSynchronize, ());
    }
}

CUcontext current_context(void) {
    CUcontext context = NULL;
    CUDA(cuCtxGetCurrent, (&context));
    return context;
}

CUcontext card_enter(int device) {
    CHECK(device >= 0 && device < MAX_DEVICES, "device %d", device);
    CUcontext previous = current_context();
    pthread_mutex_lock(&devices_lock);
    if (!devices[device].context)
        start_device(device);
    pthread_mutex_unlock(&devices_lock);
    CUDA(cuCtxSetCurrent, (devices[device].context));
    return previous;
}

void card_leave(CUcontext previous) {
    CUDA(cuCtxSetCurrent, (previous));
}

bool card_is_used(int device) {
    pthread_mutex_lock(&devices_lock);
    bool used = devices[device].context != NULL;
    pthread_mutex_unlock(&devices_lock);
    return used;
}

void card_check_words(int device, const void *words, uint64_t count, uint32_t expected,
                      CUstream handle) {
    const used_device *used = &devices[device];
    failure why;
    sluice_status status =
        count_wrong_words_launch(&loaded, used->kernel, (uintptr_t)words, count, expected,
                                 (uintptr_t)used->wrong_words, handle, &why);
    CHECK(status == SLUICE_OK, "%s", why.message);
}

uint64_t card_wrong_words_so_far(int device) {
    return *devices[device].wrong_words;
}

void card_finish(void) {
    for (int device = 0; device < MAX_DEVICES; device++) {
        if (!card_is_used(device))
            continue;
        CUcontext previous = card_enter(device);
        CUDA(cuCtxSynchronize, ());
        card_leave(previous);
        CHECK_EQ(*devices[device].wrong_words, 0);
    }
}
