#include "lookup.h"

#include "base/private.h"
#include "base/text.h"
#include "bindings.h"
#include "gate.h"
#include "gated_calls.h"
#include "jump.h"
#include "messages.h"
#include "real.h"
#include "route.h"
#include "streams.h"

#include <dlfcn.h>
#include <link.h>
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
    {WRAPPED(cuDeviceCanAccessPeer)},
    {WRAPPED(cuDeviceTotalMem_v2)},
    {WRAPPED(cuMemGetInfo_v2)},
    {WRAPPED(cuMemAlloc_v2)},
    {WRAPPED(cuMemAllocPitch_v2)},
    {WRAPPED(cuMemCreate)},
    {WRAPPED(cuMemRelease)},
    {WRAPPED(cuMemFree_v2)},
    {WRAPPED(cuMemGetAddressRange_v2)},
    {WRAPPED(cuPointerGetAttribute)},
    {WRAPPED(cuPointerGetAttributes)},
    {WRAPPED(cuPointerSetAttribute)},
    {WRAPPED(cuMemRetainAllocationHandle)},
    {WRAPPED(cuMemGetHandleForAddressRange)},
    {WRAPPED(cuIpcGetMemHandle)},
    {WRAPPED(cuIpcOpenMemHandle)},
    {WRAPPED(cuIpcOpenMemHandle_v2)},
    {WRAPPED(cuIpcCloseMemHandle)},
    {WRAPPED(cuCtxEnablePeerAccess)},
    {WRAPPED(cuStreamDestroy)},
    {WRAPPED(cuStreamDestroy_v2)},
    {WRAPPED(cuStreamBeginCapture)},
    {WRAPPED(cuStreamBeginCapture_ptsz)},
    {WRAPPED(cuStreamBeginCapture_v2)},
    {WRAPPED(cuStreamBeginCapture_v2_ptsz)},
    {WRAPPED(cuStreamBeginCaptureToGraph)},
    {WRAPPED(cuStreamBeginCaptureToGraph_ptsz)},
    {WRAPPED(cuStreamBeginRecaptureToGraph)},
    {WRAPPED(cuStreamBeginRecaptureToGraph_ptsz)},
    {WRAPPED(cuStreamBeginCaptureToCig)},
    {WRAPPED(cuStreamBeginCaptureToCig_ptsz)},
    {WRAPPED(cuStreamEndCaptureToCig)},
    {WRAPPED(cuStreamEndCaptureToCig_ptsz)},
    {WRAPPED(cuStreamEndCapture)},
    {WRAPPED(cuStreamEndCapture_ptsz)},
    {WRAPPED(cuDevicePrimaryCtxRetain)},
    {WRAPPED(cuDevicePrimaryCtxReset)},
    {WRAPPED(cuDevicePrimaryCtxReset_v2)},
    {WRAPPED(cuMemGetDefaultMemPool)},
    {WRAPPED(cuMemGetMemPool)},
    {WRAPPED(cuMemSetMemPool)},
    {WRAPPED(cuStreamWaitEvent)},
    {WRAPPED(cuStreamWaitEvent_ptsz)},
    {WRAPPED(cuCtxCreate_v2)},
    {WRAPPED(cuCtxCreate_v3)},
    {WRAPPED(cuCtxCreate_v4)},
    {WRAPPED(cuGLCtxCreate_v2)},
    {WRAPPED(cuVDPAUCtxCreate_v2)},
    {WRAPPED(cuCtxSetCurrent)},
    {WRAPPED(cuCtxPushCurrent_v2)},
    {WRAPPED(cuCtxPopCurrent_v2)},
    {WRAPPED(cuCtxAttach)},
    {WRAPPED(cuCtxDetach)},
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

/* ---- The calls that must be watched ---- */

static bool is_form_of(const char *symbol, const char *name) {
    return starts_with(symbol, name) &&
           (symbol[strlen(name)] == '\0' || symbol[strlen(name)] == '_');
}

bool lookup_must_watch(const char *name) {
    if (name[0] != 'c' || name[1] != 'u')
        return false;
    if (starts_with(name, "cuStreamBegin") || starts_with(name, "cuStreamEnd"))
        return strstr(name, "apture") != NULL; /* a Capture, or a Recapture */
    return is_form_of(name, "cuStreamDestroy") || is_form_of(name, "cuDevicePrimaryCtxReset") ||
           is_form_of(name, "cuCtxDestroy") || is_form_of(name, "cuCtxDetach") ||
           is_form_of(name, "cuGetProcAddress");
}

void lookup_note_missed_call(const char *cause) {
    if (atomic_exchange(&has_missed_a_call, true))
        return;
    streams_stop_trusting();
    say(SLUICE_LOG_INFO, "no stream is attached and no context fence used, as %s cannot be watched",
        text_escape(cause).text);
}

bool lookup_missed_a_call(void) {
    return atomic_load(&has_missed_a_call);
}

/* ---- dlsym ---- */

static bool is_backed(const stand_in *call) {
    const real_calls *driver = real_driver_if_loaded();
    return real_address(driver, call) || (call->is_supplied && driver->cuInit);
}

/* A program that asks whether CUDA is there must not find a stand-in with nothing behind it. */
static void *dlsym_of_absent_call(void *handle, const char *name) {
    (void)handle;
    void *volatile found = real_dlsym()(RTLD_NEXT, name); /* a jump would ask for the caller */
    return found;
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

static void *dlsym_of_hidden_variable(void *handle, const char *name) {
    (void)handle;
    return bindings_hidden_variable(name);
}

static dlsym_function *choose_for_whole_program(const stand_in *call) {
    void *found = loaded_symbol("", call->name);
    if (!lookup_is_preloaded())
        return lookup_stand_in_at(found) ? dlsym_in_library : real_dlsym();
    if (found != call->function)
        return real_dlsym();
    if (bindings_hidden_variable(call->name))
        return dlsym_of_hidden_variable;
    if (!is_backed(call))
        return dlsym_of_absent_call;
    /* For a caller that is bound deeply, the loader would look in the driver first. */
    return bindings_may_be_deep() ? dlsym_in_library : real_dlsym();
}

static bool comes_before_this_library(const void *code) {
    Dl_info ignored;
    const struct link_map *own = NULL;
    const struct link_map *other = NULL;
    if (!dladdr1(stand_ins, &ignored, (void **)&own, RTLD_DL_LINKMAP) ||
        !dladdr1(code, &ignored, (void **)&other, RTLD_DL_LINKMAP))
        return false;
    while (own && own->l_prev != other)
        own = own->l_prev;
    return own != NULL;
}

static bool driver_has(const char *name) {
    void *library = real_driver_if_loaded()->library;
    return library && real_dlsym()(library, name);
}

static void *dlsym_of_gated_call(void *handle, const char *name) {
    void *found = real_dlsym()(handle, name);
    return bindings_is_variable(found) ? found : gated_call_for(name, found);
}

/* Where the answer depends on who asks, only the loader can give it. With RTLD_NEXT the caller is a
 * wrapper, and is usually reached through the gate itself, but may make calls of its own. */
static dlsym_function *choose_for_gated_call(void *handle, const char *name) {
    if (handle != RTLD_NEXT && (handle != RTLD_DEFAULT || loaded_symbol("", name)))
        return dlsym_of_gated_call;
    gate_distrust(name);
    return real_dlsym();
}

/* libsluice needs the driver's own calls, and may be asking through other wrappers. */
__attribute__((noinline)) static dlsym_function *choose_for_cuda(void *handle, const char *name,
                                                                 const void *caller) {
    if (sluice_private_is_starting())
        return real_dlsym();
    const stand_in *call = find_stand_in(name);
    if (call && handle != RTLD_NEXT)
        return handle == RTLD_DEFAULT ? choose_for_whole_program(call) : dlsym_in_library;
    if (lookup_must_watch(name) && !(call && comes_before_this_library(caller)) && driver_has(name))
        lookup_note_missed_call(name);
    if (!call && gated_call_is_wanted(name) && driver_has(name))
        return choose_for_gated_call(handle, name);
    return real_dlsym();
}

JUMP_CHOOSER dlsym_function *lookup_choose_dlsym(void *handle, const char *name, void *unused,
                                                 const void *caller) {
    (void)unused;
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) {
        bindings_catch_up();
        route_catch_up();
    }
    bool may_be_cuda = name && name[0] == 'c' && name[1] == 'u';
    return may_be_cuda ? choose_for_cuda(handle, name, caller) : real_dlsym();
}

JUMP_THROUGH(dlsym, lookup_choose_dlsym);

void *lookup_stand_in(const char *name) {
    if (strcmp(name, "dlsym") == 0)
        return (void *)dlsym;
    const stand_in *call = name[0] == 'c' && name[1] == 'u' ? find_stand_in(name) : NULL;
    return call ? call->function : NULL;
}

void *lookup_stand_in_at(const void *address) {
    for (const stand_in *each = stand_ins; address && each->name; each++)
        if (address == real_address(real_driver_if_loaded(), each))
            return each->function;
    return NULL;
}

void lookup_real_span(uintptr_t *lowest, uintptr_t *highest) {
    const real_calls *driver = real_driver_if_loaded();
    *lowest = UINTPTR_MAX;
    *highest = 0;
    for (const stand_in *each = stand_ins; each->name; each++) {
        uintptr_t address = (uintptr_t)real_address(driver, each);
        *lowest = address && address < *lowest ? address : *lowest;
        *highest = address > *highest ? address : *highest;
    }
}

bool lookup_is_preloaded(void) {
    return loaded_symbol("", "sluice_preload_route") &&
           loaded_symbol("", "dlsym") != (void *)real_dlsym();
}

bool lookup_comes_first(void) {
    for (const stand_in *each = stand_ins; each->name; each++)
        if (lookup_must_watch(each->name) && loaded_symbol("", each->name) != each->function)
            return false;
    return loaded_symbol("", "dlsym") == (void *)dlsym;
}

/* ---- cuGetProcAddress ---- */

/* The symbol, with its version and any _ptsz, of a call that was asked for by its plain name. NULL
 * if it is not exported. */
static const char *exported_name(const char *name, void *function) {
    Dl_info exported;
    return dladdr(function, &exported) && exported.dli_saddr == function &&
                   is_form_of(exported.dli_sname, name)
               ? exported.dli_sname
               : NULL;
}

/* A forwarding layer may answer with the addresses of the driver behind it. The name that a
 * function is exported by then tells its form, and the stand-in calls the layer's of that name. */
static const stand_in *find_by_exported_name(const char *name, void *function) {
    const stand_in *call = stand_ins;
    while (call->name && !is_form_of(call->name, name))
        call++;
    const char *symbol = call->name ? exported_name(name, function) : NULL;
    call = symbol ? find_stand_in(symbol) : NULL;
    return call && real_address(real_driver(), call) ? call : NULL;
}

static void *gate_resolved_call(const char *name, void *function) {
    const char *symbol = exported_name(name, function);
    return gated_call_for(symbol ? symbol : name, function);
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
    const stand_in *call = find_by_exported_name(name, *function);
    if (call)
        *function = call->function;
    else if (lookup_must_watch(name))
        lookup_note_missed_call(name);
    else if (gated_call_is_wanted(name))
        *function = gate_resolved_call(name, *function);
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
