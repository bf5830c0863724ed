#include "lookup.h"

#include "base/private.h"
#include "real.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

typedef struct stand_in {
    const char *name;
    void *function;
    size_t offset;    /* in real_calls */
    bool is_supplied; /* it is there even if the driver lacks it */
} stand_in;

#define WRAPPED(name) #name, (void *)(name), offsetof(real_calls, name), false
#define SUPPLIED(name) #name, (void *)(name), offsetof(real_calls, name), true

/* Every driver call that this library exports. A test checks that. */
static const stand_in stand_ins[] = {
    {WRAPPED(cuGetProcAddress)},
    {WRAPPED(cuGetProcAddress_v2)},
    {WRAPPED(cuInit)},
    {WRAPPED(cuDriverGetVersion)},
    {WRAPPED(cuDeviceGetAttribute)},
    {WRAPPED(cuMemGetInfo_v2)},
    {WRAPPED(cuMemAlloc_v2)},
    {WRAPPED(cuMemAllocPitch_v2)},
    {WRAPPED(cuMemCreate)},
    {WRAPPED(cuMemRelease)},
    {WRAPPED(cuMemFree_v2)},
    {WRAPPED(cuIpcGetMemHandle)},
    {WRAPPED(cuCtxEnablePeerAccess)},
    {WRAPPED(cuStreamDestroy)},
    {WRAPPED(cuStreamDestroy_v2)},
    {WRAPPED(cuStreamBeginCapture)},
    {WRAPPED(cuStreamBeginCapture_ptsz)},
    {WRAPPED(cuStreamBeginCapture_v2)},
    {WRAPPED(cuStreamBeginCapture_v2_ptsz)},
    {WRAPPED(cuStreamBeginCaptureToGraph)},
    {WRAPPED(cuStreamBeginCaptureToGraph_ptsz)},
    {WRAPPED(cuStreamEndCapture)},
    {WRAPPED(cuStreamEndCapture_ptsz)},
    {WRAPPED(cuDevicePrimaryCtxReset)},
    {WRAPPED(cuDevicePrimaryCtxReset_v2)},
    {WRAPPED(cuMemGetDefaultMemPool)},
    {WRAPPED(cuMemGetMemPool)},
    {WRAPPED(cuMemSetMemPool)},
    {WRAPPED(cuStreamWaitEvent)},
    {WRAPPED(cuStreamWaitEvent_ptsz)},
    {WRAPPED(cuCtxDestroy)},
    {WRAPPED(cuCtxDestroy_v2)},
    {SUPPLIED(cuMemAllocAsync)},
    {SUPPLIED(cuMemAllocAsync_ptsz)},
    {SUPPLIED(cuMemAllocFromPoolAsync)},
    {SUPPLIED(cuMemAllocFromPoolAsync_ptsz)},
    {SUPPLIED(cuMemFreeAsync)},
    {SUPPLIED(cuMemFreeAsync_ptsz)},
    {SUPPLIED(cuDeviceGetDefaultMemPool)},
    {SUPPLIED(cuDeviceGetMemPool)},
    {SUPPLIED(cuDeviceSetMemPool)},
    {SUPPLIED(cuMemPoolCreate)},
    {SUPPLIED(cuMemPoolDestroy)},
    {SUPPLIED(cuMemPoolSetAttribute)},
    {SUPPLIED(cuMemPoolGetAttribute)},
    {SUPPLIED(cuMemPoolSetAccess)},
    {SUPPLIED(cuMemPoolGetAccess)},
    {SUPPLIED(cuMemPoolTrimTo)},
    {0},
};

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

static bool is_backed(const stand_in *call) {
    const real_calls *driver = real_driver_if_loaded();
    return real_address(driver, call) || (call->is_supplied && driver->cuInit);
}

/* A program that asks whether CUDA is there must not find a stand-in with nothing behind it. */
static void *dlsym_of_absent_call(void *handle, const char *name) {
    (void)handle;
    return real_dlsym()(RTLD_NEXT, name);
}

/* What is not the driver's own, such as another library's wrapper, stays as it is. */
static void *dlsym_in_library(void *handle, const char *name) {
    const stand_in *call = find_stand_in(name);
    const real_calls *driver = real_driver_if_loaded();
    void *its_own = real_address(driver, call);
    if (!its_own && call->is_supplied && driver->cuInit &&
        real_dlsym()(handle, "cuInit") == (void *)driver->cuInit)
        return call->function;
    void *found = real_dlsym()(handle, name);
    if (found == call->function && !is_backed(call))
        return dlsym_of_absent_call(handle, name);
    return found && found == its_own ? call->function : found;
}

/* libsluice needs the driver's own calls, and may be asking through other wrappers. */
__attribute__((noinline)) static dlsym_function *choose_for_cuda(void *handle, const char *name) {
    const stand_in *call = find_stand_in(name);
    if (!call || handle == RTLD_NEXT || sluice_private_is_starting())
        return real_dlsym();
    if (handle != RTLD_DEFAULT)
        return dlsym_in_library;
    return is_backed(call) || !lookup_is_preloaded() ? real_dlsym() : dlsym_of_absent_call;
}

__attribute__((used, visibility("hidden"), no_sanitize("address", "thread", "undefined")))
dlsym_function *
lookup_choose_dlsym(void *handle, const char *name) {
    bool may_be_cuda = name && name[0] == 'c' && name[1] == 'u';
    return may_be_cuda ? choose_for_cuda(handle, name) : real_dlsym();
}

/* glibc answers RTLD_NEXT and RTLD_DEFAULT for whoever its return address lies in, so dlsym must
 * jump to it, and C cannot promise a jump. The first instruction marks a branch target. */
#if defined(__x86_64__)
#define DLSYM_BODY                                                                                 \
    ".byte 0xf3, 0x0f, 0x1e, 0xfa\n"                                                               \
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

void *lookup_stand_in_at(const void *address) {
    const real_calls *driver = real_driver_if_loaded();
    for (const stand_in *each = stand_ins; address && each->name; each++)
        if (address == real_address(driver, each))
            return each->function;
    return NULL;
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
