#include "tensorflow_devices.h"

#include "devices.h"
#include "libraries.h"
#include "messages.h"
#include "method_table.h"
#include "old_tensorflow.h"
#include "session.h"
#include "tensorflow_allocator.h"
#include "variables.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* tensorflow::GPUProcessState::singleton(GPUProcessState *) */
#define PROCESS_STATE "_ZN10tensorflow15GPUProcessState9singletonEPS0_"

/* How that class begins, from 2.5 to 2.22. */
typedef struct gpu_process_state {
    void *methods, *host_state;
    bool has_gpu_device;
} gpu_process_state;

typedef void *allocator_getter(void *state, const void *options, int number, size_t size,
                               const void *peers);

static method_table state_table;
static _Atomic(allocator_getter *) own_get_allocator; /* NULL unless TensorFlow is watched */
static _Atomic uint64_t told_free[MAX_DEVICES];
static _Atomic uint64_t unwatched_limits[MAX_DEVICES];

/* ---- Whether the program chose a size ---- */

/* A device with no limit gets what is free, less a whole number of MiB. That must not cap it, as
 * more may be free later. TensorFlow passes it on just as it does a limit, so the free figure is
 * made a few bytes short, which no memory_limit is, and a fraction only by rare chance. */
uint64_t tensorflow_tell_free(int device, uint64_t free_bytes) {
    uint64_t told = excess(free_bytes, 3);
    atomic_store(&told_free[device], told);
    return told;
}

static bool is_a_limit(uint64_t size) {
    for (int device = 0; device < MAX_DEVICES; device++) {
        uint64_t told = atomic_load(&told_free[device]);
        if (size <= told && (told - size) % MIB == 0)
            return false;
    }
    return size > 0;
}

/* A per_process_gpu_memory_fraction above 1 gives such a size, and asks for unified memory. */
static bool is_beyond_a_card(uint64_t size) {
    for (int device = 0; device < MAX_DEVICES; device++)
        if (atomic_load(&told_free[device]) > 0 && size > device_total(device))
            return true;
    return false;
}

void tensorflow_note_threshold(int device, uint64_t threshold) {
    if (!atomic_load(&own_get_allocator) && is_a_limit(threshold))
        atomic_fetch_add(&unwatched_limits[device], min_u64(threshold, device_total(device)));
}

uint64_t tensorflow_unwatched_limit(int device) {
    return atomic_load(&unwatched_limits[device]);
}

/* ---- Making an allocator ---- */

static const char choice[] = "TF_GPU_ALLOCATOR";

/* Only the default allocator has unified memory, and a script may ask for that after Sluice has
 * chosen another. */
static bool needs_its_default(logical_device device) {
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    if (!variable_text(choice))
        return false;
    if (session_leaves_alone(FRAMEWORK_TENSORFLOW))
        return strcmp(variable_text(choice), "cuda_malloc_async") == 0;
    if (!device.is_limited || !is_beyond_a_card(device.size))
        return false;
    if (!atomic_flag_test_and_set(&has_said))
        say(SLUICE_LOG_WARN,
            "TensorFlow is left alone: its GPU:%d is to have %s, which asks for unified memory; "
            "make per_process_gpu_memory_fraction 1 or less to use Sluice",
            device.number, size_text(device.size).text);
    return true;
}

/* Stands in for GPUProcessState::GetGPUAllocator, which every session calls for each device. The
 * first call reads the variables and makes the allocator. */
static void *get_allocator(void *state, const void *options, int number, size_t size,
                           const void *peers) {
    /* Guards the variables and the new allocator. It ranks before every other lock. */
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    allocator_getter *own = atomic_load(&own_get_allocator);
    if (size == 0 || !session_is_open()) /* with no size, it only looks an allocator up */
        return own(state, options, number, size, peers);
    logical_device device = {number, size, is_a_limit(size)};
    pthread_mutex_lock(&mutex);
    old_tensorflow_adapt();
    if (device.is_limited)
        old_tensorflow_stop_growing();
    char *set_aside = needs_its_default(device) ? strdup(variable_text(choice)) : NULL;
    if (set_aside)
        (void)unsetenv(choice);
    void *allocator = own(state, options, number, size, peers);
    if (set_aside)
        (void)setenv(choice, set_aside, 1);
    free(set_aside);
    if (allocator)
        tensorflow_allocator_complete(allocator, device);
    pthread_mutex_unlock(&mutex);
    return allocator;
}

/* ---- Watching ---- */

/* TensorFlow may be linked into any library. */
static void *process_state(void) {
    void *(*singleton)(void *replacement) = NULL;
    library_list loaded;
    (void)libraries_list(&loaded);
    for (size_t i = 0; i < loaded.count && !singleton; i++)
        singleton = loaded_symbol(loaded.items[i].dlpi_name, PROCESS_STATE);
    free(loaded.items);
    return singleton ? singleton(NULL) : NULL;
}

int sluice_preload_tensorflow_has_a_gpu_device(void) {
    const gpu_process_state *state = process_state();
    return state && state->has_gpu_device;
}

void tensorflow_watch(void) {
    static atomic_flag is_claimed = ATOMIC_FLAG_INIT;
    void *state = atomic_load(&own_get_allocator) ? NULL : process_state();
    if (!state || atomic_flag_test_and_set(&is_claimed) || !method_table_copy(state, &state_table))
        return;
    void **method = method_table_find(&state_table, "15GetGPUAllocatorERKNS_10GPUOptionsE");
    if (!method)
        return;
    atomic_store(&own_get_allocator, *method);
    *method = get_allocator;
    method_table_give(&state_table, state);
}
