// A CUDA C++ program that knows nothing of Sluice: runtime_client async|plain.
// It prints how many allocations it made outside a capture.
#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define OK(call) CHECK((call) == cudaSuccess)

static void check(bool holds, const char *text, int line) {
    if (holds)
        return;
    std::fprintf(stderr, "line %d: %s (%s)\n", line, text, cudaGetErrorName(cudaGetLastError()));
    std::_Exit(1);
}

static std::atomic<int> allocations;
__device__ unsigned wrong_words;

__global__ void fill(int *words, size_t count, int value) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = value;
}

// It is slow, so that memory that is reused too soon is overwritten under it.
__global__ void verify(const int *words, size_t count, int value) {
    for (long long start = clock64(); clock64() - start < 100000;) {
    }
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        if (words[i] != value)
            atomicAdd(&wrong_words, 1);
}

static void use(int *words, size_t count, int value, cudaStream_t stream) {
    fill<<<32, 256, 0, stream>>>(words, count, value);
    verify<<<32, 256, 0, stream>>>(words, count, value);
    OK(cudaGetLastError());
}

static int *allocate(size_t count, cudaStream_t stream) {
    int *words = nullptr;
    OK(cudaMallocAsync(&words, count * sizeof(int), stream));
    allocations++;
    return words;
}

static cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static size_t count_for(int round) {
    return size_t{256} << round % 14;
}

// Every other round is on stream 0, which is the thread's own if the program was built so.
static void churn(int thread) {
    for (int round = 0; round < 100; round++) {
        cudaStream_t stream = round % 2 ? new_stream() : nullptr;
        int *words = allocate(count_for(round / 2), stream);
        use(words, count_for(round / 2), 1000 * thread + round, stream);
        OK(cudaFreeAsync(words, stream));
        if (stream)
            OK(cudaStreamDestroy(stream));
    }
}

static uint64_t figure(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
    uint64_t value = 0;
    OK(cudaMemPoolGetAttribute(pool, attribute, &value));
    return value;
}

static void run_async() {
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 4; thread++)
        threads.emplace_back(churn, thread);
    for (std::thread &thread : threads)
        thread.join();

    cudaMemPool_t pool = nullptr;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    int *words = allocate(1 << 20, nullptr);
    CHECK(figure(pool, cudaMemPoolAttrUsedMemCurrent) == sizeof(int) << 20);
    OK(cudaDeviceSynchronize());
    OK(cudaFree(words));
    OK(cudaMemPoolTrimTo(pool, 0));
    CHECK(figure(pool, cudaMemPoolAttrReservedMemCurrent) == 0);
}

static void order(cudaStream_t signaller, cudaStream_t waiter) {
    cudaEvent_t event = nullptr;
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    OK(cudaEventRecord(event, signaller));
    OK(cudaStreamWaitEvent(waiter, event));
    OK(cudaEventDestroy(event));
}

static void capture_and_replay(cudaStream_t origin) {
    const size_t count = 1 << 20;
    cudaStream_t branch = new_stream();
    int *result = allocate(count, origin);
    OK(cudaFreeAsync(allocate(count, branch), branch));

    OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    order(origin, branch);
    for (cudaStream_t stream : {origin, branch}) {
        int *scratch = nullptr;
        OK(cudaMallocAsync(&scratch, count * sizeof(int), stream));
        use(scratch, count, stream == origin ? 5 : 6, stream);
        if (stream == branch)
            OK(cudaMemcpyAsync(result, scratch, count * sizeof(int), cudaMemcpyDefault, stream));
        OK(cudaFreeAsync(scratch, stream));
    }
    order(branch, origin);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    OK(cudaStreamEndCapture(origin, &graph));
    OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));

    for (int replay = 0; replay < 10; replay++) {
        use(result, count, 0, origin);
        OK(cudaGraphLaunch(executable, origin));
        int *bystander = allocate(count, branch);
        use(bystander, count, 7, branch);
        OK(cudaFreeAsync(bystander, branch));
        verify<<<32, 256, 0, origin>>>(result, count, 6);
    }
    OK(cudaFreeAsync(result, origin));
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
}

static void run_graph() {
    capture_and_replay(new_stream());
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    capture_and_replay(nullptr);
#endif
}

static void run_plain() {
    cudaStream_t streams[] = {new_stream(), new_stream()};
    for (int round = 0; round < 100; round++) {
        int *words = nullptr;
        OK(cudaMalloc(&words, count_for(round / 2) * sizeof(int)));
        allocations++;
        use(words, count_for(round / 2), round, streams[round % 2]);
        OK(cudaFree(words));
    }
}

// Freed after main, when the runtime may be gone.
static struct Leftover {
    int *words;
    ~Leftover() {
        (void)cudaFreeAsync(words, nullptr);
    }
} leftover;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (std::string(argv[1]) == "plain") {
        run_plain();
    } else {
        run_async();
        run_graph();
    }
    OK(cudaDeviceSynchronize());
    unsigned wrong = 1;
    OK(cudaMemcpyFromSymbol(&wrong, wrong_words, sizeof wrong));
    CHECK(wrong == 0);

#ifdef RESETS
    OK(cudaDeviceReset());
#endif
    leftover.words = allocate(256, nullptr);
    std::printf("%d\n", allocations.load());
}
