/* Makes the driver calls of TensorFlow's cuda_malloc_async allocator, in its way and order, on
 * every GPU. It knows nothing of Sluice. Like TensorFlow, it aborts if the set-up fails.
 *
 * usage: tensorflow_client FRAMES [late]
 * With `late`, it also frees from a stream callback and after the driver has shut down. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GPUS = 2, VERSION_WITH_POOLS = 11020, KEPT_SIZE = 4096 };

typedef struct Gpu {
    CUcontext context;
    CUstream compute, copy;
    CUmemoryPool pool;
} Gpu;

typedef struct Tensor {
    const Gpu *gpu;
    CUdeviceptr address;
} Tensor;

static Gpu gpus[MOST_GPUS];
static int gpu_count;
static Tensor leftovers[MOST_GPUS];

/* It is by this that TensorFlow is recognised. */
const char *TF_Version(void) {
    return "2.8.4";
}

static void require(bool condition, const char *complaint) {
    if (condition)
        return;
    (void)fprintf(stderr, "F %s\n", complaint);
    abort();
}

static void open_pool_to(int owner, int peer) {
    int can = 0;
    require(cu.cuDeviceCanAccessPeer(&can, peer, owner) == CUDA_SUCCESS, "no answer about peers");
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, peer},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    require(!can || cu.cuMemPoolSetAccess(gpus[owner].pool, &access, 1) == CUDA_SUCCESS,
            "could not set access to the pool");
}

static void create_allocator(int device) {
    Gpu *gpu = &gpus[device];
    int version = 0;
    int supported = 0;
    OK(cu.cuDriverGetVersion(&version));
    require(version >= VERSION_WITH_POOLS, "the driver is too old for cuda_malloc_async");
    if (device > 0 && version == VERSION_WITH_POOLS)
        OK(cu.cuDevicePrimaryCtxRetain(&(CUcontext){NULL}, 0));
    gpu->context = use_device(device);
    gpu->compute = new_stream();
    gpu->copy = new_stream();
    require(cu.cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                                    device) == CUDA_SUCCESS &&
                supported,
            "the device has no pools");
    gpu->pool = default_pool(device);
    uint64_t threshold = free_memory();
    OK(cu.cuMemPoolSetAttribute(gpu->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    for (int earlier = 0; earlier < device; earlier++) {
        open_pool_to(device, earlier);
        open_pool_to(earlier, device);
    }
    EQUAL(pool_figure(gpu->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), threshold);
}

static Tensor new_tensor(const Gpu *gpu, size_t size, uint32_t word) {
    OK(cu.cuCtxSetCurrent(gpu->context));
    Tensor tensor = {gpu, new_block_from(gpu->pool, size, gpu->compute)};
    fill(tensor.address, size, word, gpu->compute);
    return tensor;
}

static void deallocate(void *argument) {
    const Tensor *tensor = argument;
    CUresult result = cu.cuMemFreeAsync(tensor->address, tensor->gpu->compute);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED);
}

static void *deallocate_with_no_context(void *tensor) {
    deallocate(tensor);
    return NULL;
}

static void deallocate_leftovers(void) {
    for (int device = 0; device < gpu_count; device++)
        deallocate(&leftovers[device]);
}

/* Frames vary in size, and each leaves a small tensor behind it. The next GPU reads the result. */
static void upscale(const Gpu *gpu, const Gpu *reader, uint32_t frame, bool late) {
    size_t size = (8 + frame * 7 % 33) * MIB;
    Tensor image = new_tensor(gpu, size, frame);
    new_tensor(gpu, KEPT_SIZE, frame);
    order(gpu->compute, reader->copy);
    EQUAL(read_word(image.address + size - 4, reader->copy), frame);
    if (late && frame % 2)
        OK(cu.cuLaunchHostFunc(reader->copy, deallocate, &image));
    else
        on_another_thread(deallocate_with_no_context, &image);
    OK(cu.cuStreamSynchronize(reader->copy));
}

int main(int argc, char **argv) {
    require(argc > 1 && load_driver("libcuda.so.1"), "needs a count of frames, and a driver");
    uint32_t frames = (uint32_t)strtoul(argv[1], NULL, 10);
    bool late = argc > 2 && strcmp(argv[2], "late") == 0;
    if (late)
        OK(atexit(deallocate_leftovers)); /* Before cuInit, so it runs after the driver's own. */
    OK(cu.cuInit(0));
    OK(cu.cuDeviceGetCount(&gpu_count));
    require(gpu_count <= MOST_GPUS, "too many GPUs");
    for (int device = 0; device < gpu_count; device++)
        create_allocator(device);
    for (int device = 0; device < gpu_count; device++) {
        for (uint32_t frame = 0; frame < frames; frame++)
            upscale(&gpus[device], &gpus[(device + 1) % gpu_count], frame, late);
        leftovers[device] = new_tensor(&gpus[device], KEPT_SIZE, 0);
    }
    printf("%u frames on %d GPUs\n", frames, gpu_count);
    return 0;
}
