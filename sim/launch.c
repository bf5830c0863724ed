/* The calls that queue work: fills, copies and the one kernel. */
#include "capture.h"
#include "context.h"
#include "entry.h"
#include "handles.h"
#include "pinned.h"
#include "reset.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS_IN_BLOCK = 1024 };

/* Every image loads as a module with one function. */
typedef struct Module {
    const Context *context;
    uint64_t handle, function;
} Module;

static Handles module_handles = {.kind = HANDLE_MODULE};
static Handles function_handles = {.kind = HANDLE_FUNCTION};

static void module_destroy(Module *module) {
    handles_remove(&module_handles, module->handle);
    handles_remove(&function_handles, module->function);
    free(module);
}

void module_reset(const Context *context) {
    for (uint64_t handle = 0; (handle = handles_next(&module_handles, handle));) {
        Module *module = handles_find(&module_handles, handle);
        if (module->context == context)
            module_destroy(module);
    }
}

static CUresult find_stream(CUstream handle, Stream **stream) {
    Context *context = NULL;
    TRY(context_current(&context));
    return stream_find(handle, stream);
}

static CUresult queue(Work *work, Stream *stream) {
    TRY(stream_prepare(stream));
    work->context = stream->context;
    stream->bytes_worked += stream->capture ? 0 : work->size;
    if (!stream->capture)
        return work_start(work, &stream->clock, stream->timeline);
    capture_work(stream, work);
    return CUDA_SUCCESS;
}

static CUresult transfer(Work work, CUstream handle) {
    Stream *stream = NULL;
    TRY(find_stream(handle, &stream));
    return work.size ? queue(&work, stream) : CUDA_SUCCESS;
}

static bool are_words(uint64_t address, uint64_t count) {
    return address % sizeof(uint32_t) == 0 && count <= UINT64_MAX / sizeof(uint32_t);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
    ENTER(cuMemsetD8Async);
    return transfer(
        (Work){.kind = WORK_FILL, .to = address, .size = count, .word = value * 0x01010101U},
        stream);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
    ENTER(cuMemsetD32Async);
    REQUIRE(are_words(address, count), CUDA_ERROR_INVALID_VALUE);
    return transfer(
        (Work){.kind = WORK_FILL, .to = address, .size = count * sizeof value, .word = value},
        stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER(cuMemcpyDtoHAsync_v2);
    REQUIRE(to || size == 0, CUDA_ERROR_INVALID_VALUE);
    Work work = {.kind = WORK_COPY, .from = from, .to = (uintptr_t)to, .size = size};
    TRY(pinned_or_pageable(to, &work.to_pageable));
    return transfer(work, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ENTER(cuMemcpyHtoDAsync_v2);
    REQUIRE(from || size == 0, CUDA_ERROR_INVALID_VALUE);
    Work work = {.kind = WORK_COPY, .from = (uintptr_t)from, .to = to, .size = size};
    TRY(pinned_or_pageable(from, &work.from_pageable));
    return transfer(work, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER(cuMemcpyDtoDAsync_v2);
    lock_nap_after(size);
    return transfer((Work){.kind = WORK_COPY, .from = from, .to = to, .size = size}, stream);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(cuModuleLoadData);
    Context *context = NULL;
    TRY(context_current(&context));
    REQUIRE(module && image, CUDA_ERROR_INVALID_VALUE);
    stream_wait_and_block_launches(context);
    TRY(context_check(context));
    Module *loaded = allocate(sizeof *loaded);
    *loaded = (Module){context, handles_add(&module_handles, loaded),
                       handles_add(&function_handles, loaded)};
    *module = handle_as_pointer(loaded->handle);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER(cuModuleUnload);
    Context *context = NULL;
    TRY(context_current(&context));
    Module *found = handles_expect(&module_handles, module);
    REQUIRE(found && found->context == context, CUDA_ERROR_INVALID_HANDLE);
    module_destroy(found);
    stream_wait_for_context(context);
    return context_check(context);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(cuModuleGetFunction);
    REQUIRE(function && name, CUDA_ERROR_INVALID_VALUE);
    const Module *found = handles_expect(&module_handles, module);
    REQUIRE(found, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(strcmp(name, "count_wrong_words") == 0, CUDA_ERROR_NOT_FOUND);
    *function = handle_as_pointer(found->function);
    return CUDA_SUCCESS;
}

/* count_wrong_words(const uint32_t *words, uint64_t count, uint32_t expected, uint64_t *wrong) */
CUresult cuFuncGetParamInfo(CUfunction function, size_t number, size_t *offset, size_t *size) {
    ENTER(cuFuncGetParamInfo);
    REQUIRE(handles_expect(&function_handles, function), CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(number < 4 && offset && size, CUDA_ERROR_INVALID_VALUE);
    *offset = number * sizeof(uint64_t);
    *size = number == 2 ? sizeof(uint32_t) : sizeof(uint64_t);
    return CUDA_SUCCESS;
}

/* A library's kernel cannot be launched here, so it has no parameters to ask for. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the driver declares them so */
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t number, size_t *offset, size_t *size) {
    ENTER(cuKernelGetParamInfo);
    (void)kernel, (void)number, (void)offset, (void)size;
    return CUDA_ERROR_INVALID_HANDLE;
}

static CUresult unpack(void *const *parameters, Work *work) {
    uint64_t count = 0;
    memcpy(&work->from, parameters[0], sizeof work->from);
    memcpy(&count, parameters[1], sizeof count);
    memcpy(&work->word, parameters[2], sizeof work->word);
    memcpy(&work->to, parameters[3], sizeof work->to);
    REQUIRE(are_words(work->from, count) && work->to % sizeof(uint64_t) == 0,
            CUDA_ERROR_INVALID_VALUE);
    work->size = count * sizeof(uint32_t);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    ENTER(cuLaunchKernel);
    Context *context = NULL;
    TRY(context_current(&context));
    stream_await_turn_to_launch(context);
    Stream *on = NULL;
    TRY(find_stream(stream, &on));
    const Module *module = handles_expect(&function_handles, function);
    REQUIRE(module && module->context == on->context, CUDA_ERROR_INVALID_HANDLE);
    double threads = (double)block_x * block_y * block_z;
    REQUIRE(grid_x && grid_y && grid_z && threads >= 1 && threads <= MOST_THREADS_IN_BLOCK &&
                parameters && !extra,
            CUDA_ERROR_INVALID_VALUE);
    Work work = {.kind = WORK_COUNT_WRONG, .function = function, .shared_bytes = shared_bytes};
    TRY(unpack(parameters, &work));
    return queue(&work, on);
}
