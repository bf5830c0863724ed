/* Which framework a call comes from. */
#ifndef SLUICE_PRELOAD_CALLER_H
#define SLUICE_PRELOAD_CALLER_H

#include "frameworks.h"

typedef struct call_site {
    const void *address; /* that the call returns to */
    const char *stack;   /* the caller's stack pointer */
} call_site;

/* Only in the function that the program called. */
#define CALL_SITE ((call_site){__builtin_return_address(0), __builtin_dwarf_cfa()})

/* The framework whose library made the call, directly or through the shared CUDA runtime. */
framework_id caller_framework(call_site site);

/* The path of the library that made the call itself, or "". */
const char *caller_library(call_site site);

#endif
