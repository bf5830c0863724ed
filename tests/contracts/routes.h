/* Sluice has two ways to learn that a device has finished, and a contract must hold under each.
 */
#ifndef SLUICE_CONTRACTS_ROUTES_H
#define SLUICE_CONTRACTS_ROUTES_H

#include "base/private.h"
#include "graphs/capturing.h"

#include <dlfcn.h>

#define PYTORCH SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH)
#define CUPY SLUICE_STREAM_OWNED(SLUICE_CLIENT_CUPY)

/* With context fences, as under the launcher; without; and on a driver that has none. */
#define ON_EVERY_ROUTE(name, ...)                                                                  \
    static void name(void);                                                                        \
    TEST(name##_by_context_fences, __VA_ARGS__) {                                                  \
        sluice_private_allow_context_fences(true);                                                 \
        name();                                                                                    \
    }                                                                                              \
    TEST(name##_by_waiting, __VA_ARGS__) {                                                         \
        name();                                                                                    \
    }                                                                                              \
    TEST(name##_on_an_old_driver, .simulator = "version=12.0", __VA_ARGS__) {                      \
        sluice_private_allow_context_fences(true);                                                 \
        name();                                                                                    \
    }                                                                                              \
    static void name(void)

/* Queues a read on a stream that Sluice never hears of, behind a hold. */
static inline stream read_late(block b, ticket *held) {
    stream reader = stream_create_on(b.home.device, false);
    *held = hold(reader);
    block_read(b, reader);
    return reader;
}

static inline void free_silently(block b) {
    block_free_by_rule(b, NEVER_CALLS_DRIVER);
}

static inline buffer buffer_under(sluice_contract contract, size_t size, stream s) {
    static uint32_t pattern = 0x600d0000;
    buffer b = {.size = size, .pattern = ++pattern};
    CHECK_OK(sluice_alloc_under(&b.ptr, size, s.device, s.handle, contract, NULL, 0));
    buffer_fill(b, s);
    return b;
}

/* On device 0. It becomes the current one. */
static inline CUcontext context_create(void) {
    CUresult (*create)(CUcontext *, unsigned, CUdevice) =
        dlsym(driver()->library, "cuCtxCreate_v2");
    CUcontext made = NULL;
    CHECK_EQ(create(&made, 0, 0), CUDA_SUCCESS);
    return made;
}

static inline void context_destroy(CUcontext context) {
    CUresult (*destroy)(CUcontext) = dlsym(driver()->library, "cuCtxDestroy_v2");
    CHECK_EQ(destroy(context), CUDA_SUCCESS);
}

#endif
