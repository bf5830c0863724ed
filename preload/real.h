/* The driver's own calls, and the dlsym that would answer without this library. */
#ifndef SLUICE_PRELOAD_REAL_H
#define SLUICE_PRELOAD_REAL_H

#include "graphics_calls.h"
#include "newer_calls.h"

#include <stdbool.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these are parts of declarations */
#define REAL_DECLARE_FIELD(name, parameters) CUresult(*name) parameters;
#define REAL_DECLARE_CALL(name, parameters) CUresult name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

#define REAL_CALLS(X) CUDA_ALL_CALLS(X) CUDA_NEWER_CALLS(X) CUDA_GRAPHICS_CALLS(X)

/* A call that the driver lacks is NULL. */
typedef struct real_calls {
    void *library;
    REAL_CALLS(REAL_DECLARE_FIELD)
} real_calls;

/* So that the compiler checks each of this library's stand-ins. */
REAL_CALLS(REAL_DECLARE_CALL)

/* Loads the library that the `driver` setting names, if need be. All is NULL if there is none. */
const real_calls *real_driver(void);

/* The same, but it loads nothing. */
const real_calls *real_driver_if_loaded(void);

#define REAL(name, ...)                                                                            \
    (real_driver()->name ? real_driver()->name(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED)

/* For a pool or block that is not Sluice's: on a driver without pools it is nobody's. */
#define REAL_ON_POOL(name, ...)                                                                    \
    (real_driver()->name ? real_driver()->name(__VA_ARGS__) : CUDA_ERROR_INVALID_VALUE)

/* Returns from the calling function unless `call` succeeds. */
#define TRY_CUDA(call)                                                                             \
    do {                                                                                           \
        CUresult tried_call = (call);                                                              \
        if (tried_call != CUDA_SUCCESS)                                                            \
            return tried_call;                                                                     \
    } while (0)

typedef void *dlsym_function(void *handle, const char *name);

/* The C library's, or a later wrapper's, such as one that enforces a quota on the GPU. */
dlsym_function *real_dlsym(void);
dlsym_function *libc_dlsym(void);

/* Loaded late, this library comes after such a wrapper, and must still call it. */
void real_adopt_programs_dlsym(void);

/* The function that would answer without this library. It is looked up once, and kept in `known`.
 */
void *next_function(void **known, const char *name);

/* A symbol of a library already loaded, or with "" of the program. NULL if there is none. */
void *loaded_symbol(const char *path, const char *name);

#endif
