/* Loads and unloads models as an inference server does: each on a thread and a stream of its own,
 * beside a resident one, and with no call to empty a cache. It knows nothing of Sluice, and judges
 * by the simulated card. */
#include "harness.h"

#include <stdio.h>

enum { ROUNDS = 20, LAYERS = 6 };
#define IDLE_TIME UINT64_C(12000000000) /* The default `idle`, and a little. */

typedef struct Model {
    uint32_t version;
    CUstream stream;
    CUdeviceptr layers[LAYERS];
} Model;

static size_t size_of(const Model *model, uint32_t layer) {
    return layer % 2 ? 40 * KIB : (4 + (model->version + layer) % 11) * MIB;
}

static void *load(void *argument) {
    Model *model = argument;
    use_device(0);
    model->stream = new_stream();
    for (uint32_t layer = 0; layer < LAYERS; layer++) {
        model->layers[layer] = new_block(size_of(model, layer), model->stream);
        fill(model->layers[layer], size_of(model, layer), model->version, model->stream);
    }
    return NULL;
}

static void infer(const Model *model) {
    CUdeviceptr activations = new_block(8 * MIB, model->stream);
    fill(activations, 8 * MIB, 0, model->stream);
    OK(cu.cuMemFreeAsync(activations, model->stream));
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        EQUAL(read_word(model->layers[layer], model->stream), model->version);
}

static void *unload(void *argument) {
    const Model *model = argument;
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        OK(cu.cuMemFreeAsync(model->layers[layer], model->stream));
    OK(cu.cuStreamDestroy_v2(model->stream));
    return NULL;
}

int main(void) {
    CHECK(load_driver("libcuda.so.1"));
    OK(cu.cuInit(0));
    use_device(0);
    OK(cu.cuMemPoolSetAttribute(default_pool(0), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                &(uint64_t){UINT64_MAX}));
    CUdeviceptr resident = new_block(KIB, NULL);
    fill(resident, KIB, 7, NULL);
    size_t at_rest = free_memory();
    for (uint32_t round = 0; round < ROUNDS; round++) {
        Model model = {.version = round};
        on_another_thread(load, &model);
        infer(&model);
        on_another_thread(unload, &model);
        BELOW(free_memory(), at_rest - 16 * MIB);
        if (round % 5 == 4) {
            cu.sluice_sim_advance(IDLE_TIME);
            EQUAL(free_memory(), at_rest);
        }
    }
    EQUAL(read_word(resident, NULL), 7);
    printf("%d models came and went\n", ROUNDS);
    return 0;
}
