/* Contexts: each device's primary one, and those that a program creates. */
#ifndef SIM_CONTEXT_H
#define SIM_CONTEXT_H

#include "setup.h"

enum { MOST_CONTEXTS = 64 };

/* A CUcontext points to it. A created context takes the place of one that was destroyed. */
typedef struct CUctx_st {
    uint64_t id; /* 0 while it is inactive, and never the same after that. */
    size_t retains, attachments;
    int device;
    unsigned flags;   /* Only kept to be read back. */
    uint32_t reaches; /* A bit for each device whose segments it has enabled access to. */
    bool was_made, poisoned;
} Context;

/* The error that calls in the context return, if it is inactive or poisoned. */
CUresult context_check(const Context *context);
/* This thread's current context. An error unless it has one that passes the check. */
CUresult context_current(Context **context);
/* The same for a handle; NULL means the current context. */
CUresult context_find(CUcontext handle, Context **context);
/* An error unless the handle is of a live context from cuCtxCreate. */
CUresult context_find_created(CUcontext handle, Context **context);

/* Numbers are below MOST_CONTEXTS. A primary context has its device's. */
Context *context_numbered(int number);
int context_number(const Context *context);

/* Leaves it inactive. A created one leaves this thread's stack, if it is on top. */
void context_end(Context *context);

#endif
