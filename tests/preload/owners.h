/* A test that calls as PyTorch or CuPy does, and reads their blocks late. The simulator aborts on a
 * race, and on an unmap under work that may still run. */
#ifndef SLUICE_TESTS_PRELOAD_OWNERS_H
#define SLUICE_TESTS_PRELOAD_OWNERS_H

#include "caller.h"
#include "counters.h"
#include "harness.h"
#include "sluice.h"

#include <dlfcn.h>

#define BIG (24 * MIB) /* two do not fit under the limit */
#define PYTORCH STAND_INS "libc10_cuda.so"
#define CUPY STAND_INS "cupy_backends/cuda/api/runtime.so"

static caller_function *framework;

static inline void become(const char *library) {
    framework = dlsym(dlopen(library, RTLD_NOW), "framework_call");
    OK(sluice_configure("limit=32MiB"));
    cu.sluice_sim_waits_let_go(true);
}

static inline void as_pytorch(void) {
    become(PYTORCH);
}

static inline void as_cupy(void) {
    become(CUPY);
}

static inline CUdeviceptr take(size_t size, CUstream stream) {
    CUdeviceptr block = 0;
    OK(framework((void *)cu.cuMemAllocAsync, (uintptr_t)&block, size, (uintptr_t)stream));
    return block;
}

static inline void drop(CUdeviceptr block, CUstream stream) {
    OK(framework((void *)cu.cuMemFreeAsync, block, (uintptr_t)stream, 0));
}

static inline void empty_cache(void) {
    OK(framework((void *)cu.cuMemPoolTrimTo, (uintptr_t)default_pool(0), 0, 0));
}

/* A block that a held stream has still to read. */
typedef struct late_read {
    CUdeviceptr block;
    CUstream reader;
    Gate gate;
    uint32_t *seen;
} late_read;

static inline late_read read_late(CUdeviceptr block, CUstream owner) {
    late_read self = {block, new_stream(), .seen = new_pinned(sizeof *self.seen)};
    fill(block, BIG, 1, owner);
    order(owner, self.reader);
    self.gate = close_gate(self.reader);
    OK(cu.cuMemcpyDtoHAsync_v2(self.seen, block, sizeof *self.seen, self.reader));
    return self;
}

static inline late_read read_late_and_free(CUstream owner) {
    late_read self = read_late(take(BIG, owner), owner);
    drop(self.block, owner);
    return self;
}

static inline void expect_right_read(const late_read *self) {
    open_gate(&self->gate);
    OK(cu.cuStreamSynchronize(self->reader));
    EQUAL(*self->seen, 1);
}

static inline void overwrite_on(CUstream stream) {
    CUdeviceptr block = take(BIG, stream);
    fill(block, BIG, 7, stream);
    drop(block, stream);
}

#define AS_PYTORCH(function)                                                                       \
    { TEST(function), .prepare = as_pytorch }
#define AS_BOTH(function)                                                                          \
    AS_PYTORCH(function), {                                                                        \
        .name = #function "_cupy", .run = (function), .prepare = as_cupy                           \
    }

#endif
