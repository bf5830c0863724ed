/* Each device's one context, the primary one. It is named by the device's number. */
#ifndef SIM_CONTEXT_H
#define SIM_CONTEXT_H

#include "support.h"

/* The error that calls in the context return, if it is inactive or poisoned. */
CUresult context_check(int device);
/* This thread's current context. An error unless it has one that passes the check. */
CUresult context_current(int *device);
/* The same for a handle; NULL means the current context. */
CUresult context_find(CUcontext handle, int *device);
CUcontext context_handle(int device);
/* 0 while it is inactive, and never the same after that. */
uint64_t context_id(int device);

/* Whether it has enabled access to the peer's segments. */
bool context_reaches(int device, int peer);

void context_poison(int device);
/* Leaves it inactive, until it is retained again. */
void context_end(int device);

#endif
