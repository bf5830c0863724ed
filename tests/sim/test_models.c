/* The simulator against naive models on seeded random input, and at scale. */
#include "harness.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

static void contents_match_a_plain_array(void) {
    enum { SIZE = 20000 };
    static unsigned char model[SIZE];
    static unsigned char bytes[SIZE];
    CUdeviceptr words = new_pages(2) + PAGE - SIZE / 2;
    CUdeviceptr wrong = new_segment(8);
    OK(cu.cuMemcpyDtoHAsync_v2(model, words, SIZE, NULL));
    uint64_t seed = 1;
    for (int step = 0; step < 2000; step++) {
        size_t at = random_below(&seed, SIZE - 4);
        size_t size = random_below(&seed, step % 8 ? 4 : SIZE - at) + 1;
        uint32_t word = step % 2 ? 0x01010101 : 0x01000201;
        if (step % 3 == 0) {
            OK(cu.cuMemsetD8Async(words + at, word >> 8 & 0xff, size, NULL));
            memset(model + at, (int)(word >> 8 & 0xff), size);
        } else if (step % 3 == 1) {
            fill(words + at / 4 * 4, size, word, NULL);
            for (size_t i = 0; i < size / 4; i++)
                memcpy(model + (at / 4 + i) * 4, &word, 4);
        } else {
            for (size_t i = 0; i < size; i++)
                model[at + i] = (unsigned char)random_below(&seed, 3);
            OK(cu.cuMemcpyHtoDAsync_v2(words + at, model + at, size, NULL));
        }
        uint32_t differing = 0;
        for (size_t i = 0; i < SIZE; i += 4)
            differing += memcmp(model + i, &word, 4) != 0;
        fill(wrong, 8, 0, NULL);
        OK(count_wrong(words, SIZE / 4, word, wrong, NULL));
        at = random_below(&seed, SIZE);
        OK(cu.cuMemcpyDtoHAsync_v2(bytes, words + at, SIZE - at, NULL));
        EQUAL(read_word(wrong, NULL), differing);
        CHECK(memcmp(bytes, model + at, SIZE - at) == 0);
    }
}

/* Each step fills some bytes, then copies a range to the other half, directly or by the host. */
static void copies_match_a_plain_array(void) {
    enum { HALF = 20000 };
    static unsigned char model[2 * HALF];
    static unsigned char bytes[2 * HALF];
    CUdeviceptr base = new_pages(2) + PAGE - HALF / 2;
    unsigned char *pinned = new_pinned(HALF);
    OK(cu.cuMemcpyDtoHAsync_v2(model, base, sizeof model, NULL));
    uint64_t seed = 4;
    for (uint32_t step = 0; step < 1000; step++) {
        uint32_t word = 0x04030201 * step;
        size_t at = random_below(&seed, sizeof model / 4);
        size_t words = random_below(&seed, sizeof model / 4 - at) >> step % 8;
        fill(base + 4 * at, 4 * words, word, NULL);
        for (size_t i = 0; i < words; i++)
            memcpy(model + 4 * (at + i), &word, 4);

        size_t size = random_below(&seed, HALF);
        size_t from = random_below(&seed, HALF - size) + (step % 2 ? HALF : 0);
        size_t to = random_below(&seed, HALF - size) + (step % 2 ? 0 : HALF);
        if (step % 3) {
            OK(cu.cuMemcpyDtoDAsync_v2(base + to, base + from, size, NULL));
        } else {
            OK(cu.cuMemcpyDtoHAsync_v2(pinned, base + from, size, NULL));
            OK(cu.cuMemcpyHtoDAsync_v2(base + to, pinned, size, NULL));
        }
        memcpy(model + to, model + from, size);
        OK(cu.cuMemcpyDtoHAsync_v2(bytes, base, sizeof bytes, NULL));
        CHECK(memcmp(bytes, model, sizeof model) == 0);
    }
}

enum { STREAMS = 4, MOST_WORK = 64, BYTES = 48 };

/* Keeps all work, and for each stream and the host the set that it is known to follow. */
typedef struct Model {
    CUdeviceptr page;
    CUstream streams[STREAMS];
    uint64_t follows[STREAMS], seen;
    uint64_t reads[MOST_WORK], writes[MOST_WORK]; /* Sets of bytes. */
    unsigned work;
} Model;

/* Returns whether the model expected a race. */
static bool touch(Model *model, size_t stream, uint64_t *seed) {
    static char sink[8];
    uint64_t size = 1 + random_below(seed, sizeof sink);
    uint64_t at = random_below(seed, BYTES);
    uint64_t bytes = ((UINT64_C(1) << size) - 1) << at;
    bool writes = random_below(seed, 3) == 0;
    uint64_t ordered = model->follows[stream] | model->seen;
    bool races = false;
    for (unsigned i = 0; i < model->work; i++)
        races |= !(ordered >> i & 1) && (model->writes[i] | (writes ? model->reads[i] : 0)) & bytes;
    (writes ? model->writes : model->reads)[model->work] = bytes;
    model->follows[stream] |= UINT64_C(1) << model->work++;

    uint64_t before = cu.sluice_sim_violations();
    OK(writes ? cu.cuMemsetD8Async(model->page + at, 1, size, model->streams[stream])
              : cu.cuMemcpyDtoHAsync_v2(sink, model->page + at, size, model->streams[stream]));
    EQUAL(cu.sluice_sim_violations() - before, races);
    return races;
}

/* Plays until the first race, and returns whether there was one. */
static bool play(Model *model, uint64_t *seed, uint64_t waits_per_touch) {
    while (model->work < MOST_WORK) {
        size_t stream = random_below(seed, STREAMS);
        size_t other = random_below(seed, STREAMS);
        uint64_t action = random_below(seed, 10 + 8 * waits_per_touch);
        if (action == 0) {
            OK(cu.cuStreamQuery(model->streams[stream]));
            model->seen |= model->follows[stream];
        } else if (action == 1) {
            OK(cu.cuStreamDestroy_v2(model->streams[stream]));
            model->streams[stream] = new_stream();
            model->follows[stream] = 0;
        } else if (action >= 10) {
            order(model->streams[other], model->streams[stream]);
            model->follows[stream] |= model->follows[other];
        } else if (touch(model, stream, seed)) {
            return true;
        }
    }
    return false;
}

static void races_match_a_model_that_forgets_nothing(void) {
    enum { ROUNDS = 1000 };
    cu.sluice_sim_tolerate_violations(true);
    CUdeviceptr page = new_pages(1);
    uint64_t seed = 2;
    int raced = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        Model model = {.page = page};
        for (size_t i = 0; i < STREAMS; i++)
            model.streams[i] = new_stream();
        raced += play(&model, &seed, UINT64_C(1) << round % 7);
        OK(cu.cuCtxSynchronize());
        for (size_t i = 0; i < STREAMS; i++)
            OK(cu.cuStreamDestroy_v2(model.streams[i]));
    }
    CHECK(raced > ROUNDS / 20 && raced < ROUNDS - ROUNDS / 20);
}

/* Captures random fills of single bytes, and returns whether any two of them race. */
static bool capture_at_random(Model *model, uint64_t *seed, uint64_t waits_per_fill) {
    bool races = false;
    for (size_t i = 1; i < STREAMS; i++)
        order(model->streams[0], model->streams[i]);
    while (model->work < 12) {
        size_t stream = random_below(seed, STREAMS);
        size_t other = random_below(seed, STREAMS);
        if (random_below(seed, 1 + waits_per_fill)) {
            order(model->streams[other], model->streams[stream]);
            model->follows[stream] |= model->follows[other];
            continue;
        }
        uint64_t at = random_below(seed, 8);
        for (unsigned i = 0; i < model->work; i++)
            races |= !(model->follows[stream] >> i & 1) && model->writes[i] >> at & 1;
        model->writes[model->work] = UINT64_C(1) << at;
        model->follows[stream] |= UINT64_C(1) << model->work++;
        OK(cu.cuMemsetD8Async(model->page + at, 1, 1, model->streams[stream]));
    }
    for (size_t i = 1; i < STREAMS; i++)
        order(model->streams[i], model->streams[0]);
    return races;
}

static void races_in_graphs_match_the_model(void) {
    enum { ROUNDS = 500 };
    cu.sluice_sim_tolerate_violations(true);
    Model fresh = {.page = new_pages(1)};
    for (size_t i = 0; i < STREAMS; i++)
        fresh.streams[i] = new_stream();
    uint64_t seed = 5;
    int raced = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        Model model = fresh;
        OK(cu.cuStreamBeginCapture_v2(model.streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
        bool races = capture_at_random(&model, &seed, round % 16);
        CUgraph graph = end_capture(model.streams[0]);
        CUgraphExec executable = instantiate(graph);
        uint64_t before = cu.sluice_sim_violations();
        OK(cu.cuGraphLaunch(executable, model.streams[1]));
        OK(cu.cuGraphLaunch(executable, model.streams[2]));
        EQUAL(cu.sluice_sim_violations() > before, races);
        OK(cu.cuGraphExecDestroy(executable));
        OK(cu.cuGraphDestroy(graph));
        OK(cu.cuCtxSynchronize());
        raced += races;
    }
    CHECK(raced > ROUNDS / 20 && raced < ROUNDS - ROUNDS / 20);
}

/* A sanitizer replaces malloc, and has its own count. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static size_t host_memory(void) {
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return (size_t)heap.uordblks + (size_t)heap.hblkhd;
}

static void a_full_card_costs_little(void) {
    enum { PAGES = 70000 };
    size_t before = host_memory();
    CUdeviceptr pages = new_pages(PAGES);
    CUdeviceptr wrong = new_segment(8);
    fill(wrong, 8, 0, NULL);
    fill(pages, PAGES * PAGE, 1, NULL);
    fill(pages + 100 * GIB, 12, 2, NULL);
    OK(count_wrong(pages, PAGES * PAGE / 4, 1, wrong, NULL));
    EQUAL(read_word(wrong, NULL), 3);
    CHECK(host_memory() > before && host_memory() - before < PAGES * KIB);
    OK(cu.cuMemUnmap(pages, PAGES * PAGE));
    EQUAL(cu.sluice_sim_held(0), PAGE);
}

static void pinned_memory_costs_little_until_touched(void) {
    struct rusage before;
    struct rusage after;
    OK(getrusage(RUSAGE_SELF, &before));
    CUdeviceptr pages = new_pages(1);
    unsigned char *pinned = new_pinned(32 * GIB);
    fill(pages, PAGE, 0x04030201, NULL);
    OK(cu.cuMemcpyDtoHAsync_v2(pinned + 20 * GIB, pages, PAGE, NULL));
    size_t heap = host_memory();
    OK(cu.cuMemcpyHtoDAsync_v2(pages, pinned + 20 * GIB, PAGE, NULL));
    EQUAL(read_word(pages + MIB, NULL), 0x04030201);
    BELOW(host_memory(), heap + 32 * KIB); /* It is one run again. */
    OK(getrusage(RUSAGE_SELF, &after));
    BELOW((size_t)(after.ru_maxrss - before.ru_maxrss) * KIB, 256 * MIB);
}

/* The hard case: the host never learns that any of the work finished. */
static void throwaway_streams_leave_nothing(void) {
    load_kernels(); /* a load waits for the holds */
    CUdeviceptr pages = new_pages(4);
    CUevent fence = new_event();
    size_t warm = 0;
    uint64_t seed = 3;
    for (int round = 0; round < 50000; round++) {
        CUstream stream = round % 2 ? new_stream() : new_blocking_stream();
        CUdeviceptr block = pages + random_below(&seed, 7) * MIB;
        OK(cu.cuStreamWaitEvent(stream, fence, 0));
        uint64_t ticket = cu.sluice_sim_hold(stream);
        fill(block, PAGE, 1, stream);
        OK(count_wrong(block, PAGE / 4, 1, pages, stream));
        OK(cu.cuEventRecord(fence, stream));
        OK(cu.cuStreamDestroy_v2(stream));
        cu.sluice_sim_go(ticket);
        if (round == 1000)
            warm = host_memory();
    }
    CHECK(host_memory() < warm + 32 * KIB);
}

static void *work_alone(void *unused) {
    use_device(0);
    for (uint32_t round = 0; round < 1000; round++) {
        CUdeviceptr segment = new_segment(2 * KIB * round + 4);
        CUstream stream = new_stream();
        uint64_t ticket = cu.sluice_sim_hold(stream);
        fill(segment, 4, round, stream);
        order(stream, CU_STREAM_PER_THREAD);
        OK(cu.cuStreamDestroy_v2(stream));
        cu.sluice_sim_go(ticket);
        EQUAL(read_word(segment, CU_STREAM_PER_THREAD), round);
        OK(cu.cuMemFree_v2(segment)); /* Waits for the other threads' holds. */
    }
    return unused;
}

static void threads_share_the_driver(void) {
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, work_alone, NULL));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
    EQUAL(cu.sluice_sim_held(0), 0);
    EQUAL(cu.sluice_sim_live_events(), 0);
}

static const Test tests[] = {
    {TEST(contents_match_a_plain_array)},
    {TEST(copies_match_a_plain_array)},
    {TEST(races_in_graphs_match_the_model)},
    {TEST(pinned_memory_costs_little_until_touched)},
    {TEST(races_match_a_model_that_forgets_nothing)},
    {TEST(a_full_card_costs_little), .setup = "memory=141GiB"},
    {TEST(throwaway_streams_leave_nothing)},
    {TEST(threads_share_the_driver)},
};

TEST_MAIN(tests)
