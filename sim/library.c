/* Libraries, which belong to no context. Each has one kernel, of any name, that cannot be launched.
 * It is loaded lazily: setting an attribute loads it into every context of that device. */
#include "context.h"
#include "device.h"
#include "entry.h"
#include "handles.h"
#include "stream.h"

#include <stdlib.h>

typedef struct Library {
    uint64_t handle, kernel;
    uint64_t loaded_in[MOST_CONTEXTS]; /* By number, the id of the context that has it, or 0. */
} Library;

static Handles library_handles = {.kind = HANDLE_LIBRARY};
static Handles kernel_handles = {.kind = HANDLE_KERNEL};

/* NOLINTBEGIN(readability-non-const-parameter): the driver declares them so */
CUresult cuLibraryLoadData(CUlibrary *library, const void *image, int *jit_options,
                           void **jit_values, unsigned jit_count, int *options, void **values,
                           unsigned count) {
    /* NOLINTEND(readability-non-const-parameter) */
    ENTER(cuLibraryLoadData);
    (void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values, (void)count;
    REQUIRE(library && image, CUDA_ERROR_INVALID_VALUE);
    Library *loaded = allocate(sizeof *loaded);
    *loaded = (Library){.handle = handles_add(&library_handles, loaded),
                        .kernel = handles_add(&kernel_handles, loaded)};
    *library = handle_as_pointer(loaded->handle);
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    ENTER(cuLibraryGetKernel);
    REQUIRE(kernel && name, CUDA_ERROR_INVALID_VALUE);
    const Library *found = handles_expect(&library_handles, library);
    REQUIRE(found, CUDA_ERROR_INVALID_HANDLE);
    *kernel = handle_as_pointer(found->kernel);
    return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(int attribute, int value, CUkernel kernel, CUdevice device) {
    ENTER(cuKernelSetAttribute);
    (void)attribute, (void)value;
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    Library *library = handles_expect(&kernel_handles, kernel);
    REQUIRE(library, CUDA_ERROR_INVALID_HANDLE);
    for (int number = 0; number < MOST_CONTEXTS; number++) {
        const Context *context = context_numbered(number);
        if (!context->id || context->device != device || library->loaded_in[number] == context->id)
            continue;
        library->loaded_in[number] = context->id;
        stream_wait_and_block_launches(context);
    }
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
    ENTER(cuLibraryUnload);
    Library *found = handles_expect(&library_handles, library);
    REQUIRE(found, CUDA_ERROR_INVALID_HANDLE);
    handles_remove(&library_handles, found->handle);
    handles_remove(&kernel_handles, found->kernel);
    for (int number = 0; number < MOST_CONTEXTS; number++) {
        const Context *context = context_numbered(number);
        if (context->id && found->loaded_in[number] == context->id)
            stream_wait_for_context(context);
    }
    free(found);
    return CUDA_SUCCESS;
}
