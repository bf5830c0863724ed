#include "harness.h"

#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only a real driver reads this. The first kernel is right for any grid. */
static const char kernels[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry count_wrong_words(.param .u64 words, .param .u64 count,\n"
    "                                  .param .u32 expected, .param .u64 wrong) {\n"
    "  .reg .pred %p; .reg .b32 %r<6>; .reg .b64 %d<8>;\n"
    "  ld.param.u64 %d0, [words]; ld.param.u64 %d1, [count];\n"
    "  ld.param.u32 %r0, [expected]; ld.param.u64 %d2, [wrong];\n"
    "  mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x; mov.u32 %r4, %nctaid.x;\n"
    "  cvt.u64.u32 %d3, %r3; mad.wide.u32 %d3, %r1, %r2, %d3; mul.wide.u32 %d4, %r2, %r4;\n"
    "NEXT:\n"
    "  setp.ge.u64 %p, %d3, %d1; @%p ret;\n"
    "  mad.lo.u64 %d5, %d3, 4, %d0; ld.u32 %r5, [%d5];\n"
    "  setp.ne.u32 %p, %r5, %r0; @%p red.add.u64 [%d2], 1;\n"
    "  add.u64 %d3, %d3, %d4; bra NEXT;\n"
    "}\n"
    ".visible .entry wait_for_flag(.param .u64 flag) {\n"
    "  .reg .pred %p<2>; .reg .b32 %r; .reg .b64 %d<3>;\n"
    "  ld.param.u64 %d0, [flag]; mov.u64 %d1, %globaltimer; add.u64 %d1, %d1, 5000000000;\n"
    "SPIN:\n"
    "  ld.volatile.u32 %r, [%d0]; mov.u64 %d2, %globaltimer;\n"
    "  setp.eq.u32 %p0, %r, 0; setp.lt.and.u64 %p1, %d2, %d1, %p0; @%p1 bra SPIN;\n"
    "  ret;\n"
    "}\n";

static _Thread_local struct {
    unsigned long long context_id;
    CUfunction count_wrong_words, wait_for_flag;
} loaded;

CUcontext use_device(int device) {
    CUcontext context = NULL;
    OK(cu.cuDevicePrimaryCtxRetain(&context, device));
    OK(cu.cuCtxSetCurrent(context));
    return context;
}

CUstream new_stream(void) {
    CUstream stream = NULL;
    OK(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUstream new_blocking_stream(void) {
    CUstream stream = NULL;
    OK(cu.cuStreamCreate(&stream, 0));
    return stream;
}

CUevent new_event(void) {
    CUevent event = NULL;
    OK(cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUevent recorded_on(CUstream stream) {
    CUevent event = new_event();
    OK(cu.cuEventRecord(event, stream));
    return event;
}

void order(CUstream signaller, CUstream waiter) {
    CUevent event = recorded_on(signaller);
    OK(cu.cuStreamWaitEvent(waiter, event, 0));
    OK(cu.cuEventDestroy_v2(event));
}

CUmemAllocationProp properties(void) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

CUmemGenericAllocationHandle new_handle(size_t size) {
    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    OK(cu.cuMemCreate(&handle, size, &prop, 0));
    return handle;
}

CUmemGenericAllocationHandle new_exportable_handle(size_t size) {
    CUmemAllocationProp prop = properties();
    prop.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemGenericAllocationHandle handle = 0;
    OK(cu.cuMemCreate(&handle, size, &prop, 0));
    return handle;
}

CUdeviceptr reserve(size_t size) {
    CUdeviceptr address = 0;
    OK(cu.cuMemAddressReserve(&address, size, 0, 0, 0));
    return address;
}

void allow(CUdeviceptr address, size_t size) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cu.cuMemSetAccess(address, size, &access, 1));
}

CUdeviceptr map_anywhere(CUmemGenericAllocationHandle handle, size_t size) {
    CUdeviceptr address = reserve(size);
    OK(cu.cuMemMap(address, size, 0, handle, 0));
    allow(address, size);
    return address;
}

CUdeviceptr new_pages(size_t count) {
    CUdeviceptr address = reserve(count * PAGE);
    for (size_t i = 0; i < count; i++) {
        CUmemGenericAllocationHandle handle = new_handle(PAGE);
        OK(cu.cuMemMap(address + i * PAGE, PAGE, 0, handle, 0));
        OK(cu.cuMemRelease(handle));
    }
    allow(address, count * PAGE);
    return address;
}

CUdeviceptr new_segment(size_t size) {
    CUdeviceptr address = 0;
    OK(cu.cuMemAlloc_v2(&address, size));
    return address;
}

CUmemoryPool default_pool(int device) {
    CUmemoryPool pool = NULL;
    OK(cu.cuDeviceGetDefaultMemPool(&pool, device));
    return pool;
}

CUmemPoolProps pool_properties(void) {
    return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

CUmemoryPool new_pool(CUmemPoolProps wanted) {
    CUmemoryPool pool = NULL;
    OK(cu.cuMemPoolCreate(&pool, &wanted));
    return pool;
}

uint64_t pool_figure(CUmemoryPool pool, int attribute) {
    uint64_t value = UINT64_MAX;
    OK(cu.cuMemPoolGetAttribute(pool, attribute, &value));
    return value;
}

CUdeviceptr new_block(size_t size, CUstream stream) {
    CUdeviceptr address = 0;
    OK(cu.cuMemAllocAsync(&address, size, stream));
    return address;
}

CUdeviceptr new_block_from(CUmemoryPool pool, size_t size, CUstream stream) {
    CUdeviceptr address = 0;
    OK(cu.cuMemAllocFromPoolAsync(&address, size, pool, stream));
    return address;
}

CUcontext current_context(void) {
    CUcontext context = NULL;
    OK(cu.cuCtxGetCurrent(&context));
    return context;
}

CUcontext new_context(void) {
    CUcontext context = NULL;
    OK(cu.cuCtxCreate_v2(&context, 0, 0));
    return context;
}

void fill(CUdeviceptr address, size_t size, uint32_t word, CUstream stream) {
    OK(cu.cuMemsetD32Async(address, word, size / sizeof word, stream));
}

uint32_t read_word(CUdeviceptr address, CUstream stream) {
    uint32_t word = 0;
    OK(cu.cuMemcpyDtoHAsync_v2(&word, address, sizeof word, stream));
    OK(cu.cuStreamSynchronize(stream));
    return word;
}

void *new_pinned(size_t size) {
    void *host = NULL;
    OK(cu.cuMemHostAlloc(&host, size, CU_MEMHOSTALLOC_PORTABLE));
    return host;
}

void load_kernels(void) {
    unsigned long long id = 0;
    OK(cu.cuCtxGetId(NULL, &id));
    if (loaded.count_wrong_words && loaded.context_id == id)
        return;
    CUmodule module = NULL;
    loaded.context_id = id;
    OK(cu.cuModuleLoadData(&module, kernels));
    OK(cu.cuModuleGetFunction(&loaded.count_wrong_words, module, "count_wrong_words"));
    if (!cu.sluice_sim_hold)
        OK(cu.cuModuleGetFunction(&loaded.wait_for_flag, module, "wait_for_flag"));
}

CUresult count_wrong(CUdeviceptr words, uint64_t count, uint32_t expected, CUdeviceptr wrong,
                     CUstream stream) {
    load_kernels();
    void *parameters[] = {&words, &count, &expected, &wrong};
    return cu.cuLaunchKernel(loaded.count_wrong_words, 64, 1, 1, 256, 1, 1, 0, stream, parameters,
                             NULL);
}

CUstream capturing(int mode) {
    CUstream stream = new_stream();
    OK(cu.cuStreamBeginCapture_v2(stream, mode));
    return stream;
}

CUgraph end_capture(CUstream stream) {
    CUgraph graph = NULL;
    OK(cu.cuStreamEndCapture(stream, &graph));
    return graph;
}

CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec executable = NULL;
    OK(cu.cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

void tie_to_capture(CUstream stream, CUhostFn destructor, void *data) {
    int status = 0;
    CUgraph graph = NULL;
    CUuserObject object = NULL;
    OK(cu.cuStreamGetCaptureInfo_v2(stream, &status, NULL, &graph, NULL, NULL));
    OK(cu.cuUserObjectCreate(&object, data, destructor, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cu.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
}

void count_call(void *counter) {
    ++*(atomic_int *)counter;
}

Gate close_gate(CUstream stream) {
    Gate gate = {.flag = new_pinned(sizeof(uint32_t))};
    *gate.flag = 0;
    if (cu.sluice_sim_hold) {
        gate.ticket = cu.sluice_sim_hold(stream);
    } else {
        load_kernels();
        OK(cu.cuLaunchKernel(loaded.wait_for_flag, 1, 1, 1, 1, 1, 1, 0, stream,
                             (void *[]){&gate.flag}, NULL));
    }
    gate.passed = recorded_on(stream);
    return gate;
}

void open_gate(const Gate *gate) {
    if (cu.sluice_sim_go)
        cu.sluice_sim_go(gate->ticket);
    else
        *gate->flag = 1;
}

static void *open_soon(void *gate) {
    sleep_ms(50);
    open_gate(gate);
    return NULL;
}

pthread_t open_on_another_thread(Gate *gate) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, open_soon, gate));
    return thread;
}

void sleep_ms(unsigned milliseconds) {
    usleep(milliseconds * 1000);
}

int in_child(void (*run)(void)) {
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        run();
        _exit(0);
    }
    int status = -1;
    EQUAL(waitpid(child, &status, 0), child);
    return status;
}

size_t free_memory(void) {
    size_t free_bytes = 0;
    size_t total = 0;
    OK(cu.cuMemGetInfo_v2(&free_bytes, &total));
    return free_bytes;
}

void on_another_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, run, argument));
    OK(pthread_join(thread, NULL));
}

uint64_t random_below(uint64_t *state, uint64_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 32) % bound;
}
