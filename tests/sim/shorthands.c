#include "harness.h"

#include <pthread.h>

/* Right for any grid. Only a real driver reads it. */
static const char kernel[] =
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
    "}\n";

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

void fill(CUdeviceptr address, size_t size, uint32_t word, CUstream stream) {
    OK(cu.cuMemsetD32Async(address, word, size / sizeof word, stream));
}

uint32_t read_word(CUdeviceptr address, CUstream stream) {
    uint32_t word = 0;
    OK(cu.cuMemcpyDtoHAsync_v2(&word, address, sizeof word, stream));
    OK(cu.cuStreamSynchronize(stream));
    return word;
}

CUresult count_wrong(CUdeviceptr words, uint64_t count, uint32_t expected, CUdeviceptr wrong,
                     CUstream stream) {
    static _Thread_local CUfunction function;
    if (!function) {
        CUmodule module = NULL;
        OK(cu.cuModuleLoadData(&module, kernel));
        OK(cu.cuModuleGetFunction(&function, module, "count_wrong_words"));
    }
    void *parameters[] = {&words, &count, &expected, &wrong};
    return cu.cuLaunchKernel(function, 64, 1, 1, 256, 1, 1, 0, stream, parameters, NULL);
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
