#include "lookup.h"

#include "real.h"
#include "sluice.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#define WRAPPED_CALLS(X)                                                                           \
    X(cuGetProcAddress)                                                                            \
    X(cuGetProcAddress_v2)                                                                         \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuMemGetInfo_v2) X(cuMemAlloc_v2) X(cuMemAllocPitch_v2) X(cuMemCreate) X(cuMemRelease)       \
        X(cuMemFree_v2) X(cuIpcGetMemHandle) X(cuCtxEnablePeerAccess) X(cuStreamDestroy)           \
            X(cuStreamDestroy_v2) X(cuStreamBeginCapture) X(cuStreamBeginCapture_ptsz)             \
                X(cuStreamBeginCapture_v2) X(cuStreamBeginCapture_v2_ptsz)                         \
                    X(cuStreamBeginCaptureToGraph) X(cuStreamBeginCaptureToGraph_ptsz)             \
                        X(cuStreamEndCapture) X(cuStreamEndCapture_ptsz)                           \
                            X(cuDevicePrimaryCtxReset) X(cuDevicePrimaryCtxReset_v2)               \
                                X(cuMemGetDefaultMemPool) X(cuMemGetMemPool) X(cuMemSetMemPool)

/* These are there even if the driver lacks them. */
#define SUPPLIED_CALLS(X)                                                                          \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemAllocAsync_ptsz)                                                                        \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemAllocFromPoolAsync_ptsz)                                                                \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemFreeAsync_ptsz) X(cuDeviceGetDefaultMemPool) X(cuDeviceGetMemPool)                      \
        X(cuDeviceSetMemPool) X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute)      \
            X(cuMemPoolGetAttribute) X(cuMemPoolSetAccess) X(cuMemPoolGetAccess)                   \
                X(cuMemPoolTrimTo)

typedef struct stand_in {
    const char *name;
    void *function;
    size_t offset; /* in real_calls */
    bool is_supplied;
} stand_in;

#define WRAPPED(name) {#name, (void *)(name), offsetof(real_calls, name), false},
#define SUPPLIED(name) {#name, (void *)(name), offsetof(real_calls, name), true},
static const stand_in stand_ins[] = {WRAPPED_CALLS(WRAPPED) SUPPLIED_CALLS(SUPPLIED){0}};

static atomic_bool has_missed_a_call;

static const stand_in *find_stand_in(const char *name) {
    for (const stand_in *each = stand_ins; each->name; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static void *real_address(const real_calls *driver, const stand_in *call) {
    void *address = NULL;
    memcpy(&address, (const char *)driver + call->offset, sizeof address);
    return address;
}

/* ---- dlsym ---- */

/* What is not the driver's own, such as another library's wrapper, stays as it is. */
static void *dlsym_in_library(void *handle, const char *name) {
    const stand_in *call = find_stand_in(name);
    const real_calls *driver = real_driver_if_loaded();
    void *its_own = real_address(driver, call);
    if (!its_own && call->is_supplied && driver->cuInit &&
        real_dlsym()(handle, "cuInit") == (void *)driver->cuInit)
        return call->function;
    void *found = real_dlsym()(handle, name);
    return found && found == its_own ? call->function : found;
}

/* A program that asks whether CUDA is there must not find a stand-in with nothing behind it. */
static void *dlsym_of_absent_call(void *handle, const char *name) {
    (void)handle;
    return real_dlsym()(RTLD_NEXT, name);
}

static bool is_in_libsluice(const void *code) {
    Dl_info caller;
    Dl_info library;
    return dladdr(code, &caller) && dladdr((void *)sluice_last_error, &library) &&
           caller.dli_fbase == library.dli_fbase;
}

__attribute__((noinline)) static dlsym_function *choose_for_cuda(void *handle, const char *name,
                                                                 const void *caller) {
    const stand_in *call = find_stand_in(name);
    if (!call || is_in_libsluice(caller))
        return real_dlsym();
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return dlsym_in_library;
    const real_calls *driver = real_driver_if_loaded();
    bool is_there = real_address(driver, call) || (call->is_supplied && driver->cuInit);
    return is_there || handle == RTLD_NEXT || !lookup_is_preloaded() ? real_dlsym()
                                                                     : dlsym_of_absent_call;
}

__attribute__((used, visibility("hidden"), no_sanitize("address", "thread", "undefined")))
dlsym_function *
lookup_choose_dlsym(void *handle, const char *name, const void *caller) {
    bool may_be_cuda = name && name[0] == 'c' && name[1] == 'u';
    return may_be_cuda ? choose_for_cuda(handle, name, caller) : real_dlsym();
}

/* glibc answers RTLD_NEXT and RTLD_DEFAULT for whoever its return address lies in, so dlsym must
 * jump to it, and C cannot promise a jump. The first instruction marks a branch target. */
#if defined(__x86_64__)
#define DLSYM_BODY                                                                                 \
    ".byte 0xf3, 0x0f, 0x1e, 0xfa\n"                                                               \
    "mov (%rsp), %rdx\n"                                                                           \
    "sub $24, %rsp\n"                                                                              \
    ".cfi_adjust_cfa_offset 24\n"                                                                  \
    "mov %rdi, (%rsp)\n"                                                                           \
    "mov %rsi, 8(%rsp)\n"                                                                          \
    "call lookup_choose_dlsym\n"                                                                   \
    "mov (%rsp), %rdi\n"                                                                           \
    "mov 8(%rsp), %rsi\n"                                                                          \
    "add $24, %rsp\n"                                                                              \
    ".cfi_adjust_cfa_offset -24\n"                                                                 \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define DLSYM_BODY                                                                                 \
    "hint 34\n"                                                                                    \
    "stp x29, x30, [sp, -32]!\n"                                                                   \
    ".cfi_adjust_cfa_offset 32\n"                                                                  \
    ".cfi_offset 30, -24\n"                                                                        \
    "stp x0, x1, [sp, 16]\n"                                                                       \
    "mov x2, x30\n"                                                                                \
    "bl lookup_choose_dlsym\n"                                                                     \
    "mov x16, x0\n"                                                                                \
    "ldp x0, x1, [sp, 16]\n"                                                                       \
    "ldp x29, x30, [sp], 32\n"                                                                     \
    ".cfi_adjust_cfa_offset -32\n"                                                                 \
    ".cfi_restore 30\n"                                                                            \
    "br x16\n"
#else
#error "the preload library needs x86-64 or aarch64"
#endif

__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        ".p2align 4\n"
        "dlsym:\n"
        ".cfi_startproc\n" DLSYM_BODY ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection");

void *lookup_stand_in(const char *name) {
    if (strcmp(name, "dlsym") == 0)
        return (void *)dlsym;
    const stand_in *call = name[0] == 'c' && name[1] == 'u' ? find_stand_in(name) : NULL;
    return call ? call->function : NULL;
}

bool lookup_is_preloaded(void) {
    return loaded_symbol("", "sluice_preload_route") &&
           loaded_symbol("", "dlsym") != (void *)real_dlsym();
}

/* ---- cuGetProcAddress ---- */

static bool must_be_watched(const char *name) {
    static const char *const names[] = {"cuStreamDestroy", "cuStreamBeginCapture",
                                        "cuStreamEndCapture", "cuStreamBeginCaptureToGraph",
                                        "cuDevicePrimaryCtxReset"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* The address that the driver chose tells which version and which default stream are meant. */
static CUresult substitute(CUresult result, const char *name, void **function) {
    if (result != CUDA_SUCCESS || !*function)
        return result;
    const real_calls *driver = real_driver();
    for (const stand_in *each = stand_ins; each->name; each++) {
        if (*function == real_address(driver, each) || *function == each->function) {
            *function = each->function;
            return result;
        }
    }
    if (must_be_watched(name))
        atomic_store(&has_missed_a_call, true);
    return result;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    return substitute(REAL(cuGetProcAddress, name, function, version, flags), name, function);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    return substitute(REAL(cuGetProcAddress_v2, name, function, version, flags, status), name,
                      function);
}

bool lookup_missed_a_call(void) {
    return atomic_load(&has_missed_a_call);
}
