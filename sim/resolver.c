/* cuGetProcAddress: a call's address by its plain name, for the CUDA version of the caller. */
#include "entry.h"

#include <ctype.h>
#include <string.h>

#define LIST_ADDRESS(name, parameters) (void (*)(void))(name),
static void (*const addresses[])(void) = {CUDA_ALL_CALLS(LIST_ADDRESS)};

/* What a symbol adds to its plain name. */
typedef struct Form {
    int revision;
    bool per_thread;
} Form;

static bool is_form_of(const char *symbol, const char *name, Form *form) {
    size_t length = strlen(name);
    if (strncmp(symbol, name, length) != 0 || strchr(name, '_'))
        return false;
    const char *rest = symbol + length;
    form->revision = 1;
    if (strncmp(rest, "_v", 2) == 0 && isdigit((unsigned char)rest[2])) {
        form->revision = rest[2] - '0';
        rest += 3;
    }
    form->per_thread = strcmp(rest, "_ptsz") == 0;
    return form->per_thread || !*rest;
}

/* The newest form that both driver and caller know. Returns a CU_GET_PROC_ADDRESS_ status. */
static int choose(const char *name, int version, bool per_thread, Call *chosen) {
    int status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    int best = 0;
    for (Call call = 0; call < CALL_ANY; call++) {
        Form form;
        if (!is_form_of(call_symbol(call), name, &form) || (form.per_thread && !per_thread) ||
            call_first_version(call) > machine()->version)
            continue;
        status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        int rank = 2 * form.revision + form.per_thread;
        if (call_first_version(call) <= version && rank > best) {
            best = rank;
            *chosen = call;
        }
    }
    return best ? CU_GET_PROC_ADDRESS_SUCCESS : status;
}

static CUresult resolve(const char *name, void **function, int version, uint64_t flags,
                        int *status) {
    REQUIRE(name && function && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM &&
                version <= machine()->version,
            CUDA_ERROR_INVALID_VALUE);
    Call call = CALL_ANY;
    *status = choose(name, version, flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, &call);
    *function = NULL;
    if (*status == CU_GET_PROC_ADDRESS_SUCCESS)
        memcpy(function, &addresses[call], sizeof *function);
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    ENTER(cuGetProcAddress);
    int status = 0;
    TRY(resolve(name, function, version, flags, &status));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    ENTER(cuGetProcAddress_v2);
    int ignored = 0;
    return resolve(name, function, version, flags, status ? status : &ignored);
}
