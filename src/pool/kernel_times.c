#include "pool/kernel_times.h"

#include "base/size.h"

#include <stdlib.h>

/* A kernel that asks for this much shared memory works in tiles, as matrix products, attention and
 * convolutions do. */
enum { SHARED_BYTES_OF_TILED_KERNEL = 16384 };
#define MOST_REREADS 256.0F

/* It errs on the hot side, which brings the kernel's pages to the card, where it can be timed. */
#define GUESSED_PASSES 2.0F

/* With fewer bytes, the time is that of the launch itself. */
#define LEAST_BYTES_TO_TIME (8 * MIB)

/* Other streams, other processes and a late launch only add time, so the least of a few counts. */
enum { TIMINGS_OF_A_KIND = 4 };

/* A program that compiles kernels without end must not fill the host with their times. */
enum { MOST_KINDS = 16384 };

typedef struct kind {
    uint64_t key;
    unsigned timings_begun;
    float passes; /* that the card's memory could have made over its bytes in its time; or 0 */
} kind;

static uint64_t key_of(launch which) {
    uint64_t bytes = (uint64_t)__builtin_clzll(which.bytes | 1);
    uint64_t groups = (uint64_t)__builtin_clzll(which.groups | 1);
    return which.kernel << 12U | bytes << 6U | groups;
}

/* A kernel that works in tiles reads its operands again and again from the cache, which does not
 * hold host memory. Any other crosses a block once. It has up to the time of two passes for that,
 * since it may write it too, and one that takes longer is mostly computing. If it takes only parts
 * of a block they are likely to be scattered, which the link is slower at, so they count twice. */
traffic kernel_traffic(const kernel_times *self, launch which) {
    const kind *known = map_find(&self->kinds, key_of(which));
    float passes = known && known->passes > 0 ? known->passes : GUESSED_PASSES;
    float bytes = passes * (float)which.bytes;
    if (which.shared_bytes >= SHARED_BYTES_OF_TILED_KERNEL)
        return (traffic){bytes, MOST_REREADS};
    return (traffic){2 * bytes, passes <= 2 ? 1 : 2 - 2 / passes};
}

float crossings_of_block(traffic made, uint64_t size) {
    float crossings = made.bytes / (float)size;
    return crossings < made.most_crossings ? crossings : made.most_crossings;
}

bool kernel_times_want(const kernel_times *self, launch which) {
    if (!which.kernel || which.bytes < LEAST_BYTES_TO_TIME)
        return false;
    const kind *known = map_find(&self->kinds, key_of(which));
    return known ? known->timings_begun < TIMINGS_OF_A_KIND : self->kinds.count < MOST_KINDS;
}

/* Memory moves data on both edges of its clock. */
static double measure_bandwidth(const card *gpu) {
    int kilohertz = 0;
    int bits = 0;
    (void)CUDA(cuDeviceGetAttribute, &kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
               gpu->device);
    (void)CUDA(cuDeviceGetAttribute, &bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
               gpu->device);
    return 2.0 * kilohertz * bits / 8;
}

static timing *find_unused(kernel_times *self, const card *gpu) {
    if (!self->timings) {
        self->card_bytes_a_millisecond = measure_bandwidth(gpu);
        self->timings = calloc(MOST_TIMINGS, sizeof *self->timings);
    }
    for (size_t i = 0; self->timings && i < MOST_TIMINGS; i++)
        if (atomic_load(&self->timings[i].state) == TIMING_UNUSED)
            return &self->timings[i];
    return NULL;
}

static void drop(timing *self) {
    if (self->began)
        CUDA_CLEAN_UP(cuEventDestroy_v2, self->began);
    if (self->ended)
        CUDA_CLEAN_UP(cuEventDestroy_v2, self->ended);
    atomic_store(&self->state, TIMING_UNUSED);
}

timing *timing_begin(kernel_times *self, const card *gpu, launch which, CUstream stream) {
    timing *found = find_unused(self, gpu);
    const kind *known = map_find(&self->kinds, key_of(which));
    kind counted = known ? *known : (kind){.key = key_of(which)};
    counted.timings_begun++;
    if (!found || !map_put(&self->kinds, &counted, sizeof counted))
        return NULL;
    *found = (timing){TIMING_BEGUN, which, stream, NULL, NULL};
    if (CUDA(cuEventCreate, &found->began, 0) == CUDA_SUCCESS &&
        CUDA(cuEventCreate, &found->ended, 0) == CUDA_SUCCESS &&
        CUDA(cuEventRecord, found->began, stream) == CUDA_SUCCESS)
        return found;
    drop(found);
    return NULL;
}

/* A launch that failed would give the least time. With no record, asking for the time fails. */
void timing_end(timing *self, bool has_launched) {
    if (has_launched)
        (void)CUDA(cuEventRecord, self->ended, self->stream);
    atomic_store(&self->state, TIMING_ENDED);
}

void kernel_times_collect(kernel_times *self) {
    for (size_t i = 0; self->timings && i < MOST_TIMINGS; i++) {
        timing *each = &self->timings[i];
        float milliseconds = 0;
        if (atomic_load(&each->state) != TIMING_ENDED ||
            CUDA(cuEventElapsedTime, &milliseconds, each->began, each->ended) ==
                CUDA_ERROR_NOT_READY)
            continue;
        kind *known = map_find(&self->kinds, key_of(each->timed));
        float passes =
            (float)(milliseconds * self->card_bytes_a_millisecond / (double)each->timed.bytes);
        if (known && passes > 0 && (known->passes == 0 || passes < known->passes))
            known->passes = passes;
        drop(each);
    }
}

void kernel_times_drop_pending(kernel_times *self) {
    for (size_t i = 0; self->timings && i < MOST_TIMINGS; i++)
        if (atomic_load(&self->timings[i].state) == TIMING_ENDED)
            drop(&self->timings[i]);
}

void kernel_times_forget(kernel_times *self) {
    map_destroy(&self->kinds);
    for (size_t i = 0; self->timings && i < MOST_TIMINGS; i++)
        atomic_store(&self->timings[i].state, TIMING_UNUSED);
}
