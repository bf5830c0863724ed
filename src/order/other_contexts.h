/* The contexts that are neither a device's primary one nor a green one, which is part of that.
 * Their streams may use any block of the device, and no fence or wait in the primary context covers
 * them. The driver cannot list them, so the preload library reports those that it sees, and an
 * allocation reports its own. One may be older than the device's pool, so the list is the
 * process's.
 *
 * `devices` has a bit for each device's ordinal. */
#ifndef SLUICE_ORDER_OTHER_CONTEXTS_H
#define SLUICE_ORDER_OTHER_CONTEXTS_H

#include "driver/driver.h"

/* `id` is 0 on a driver that has none. No driver call. False if host memory ran out. */
bool other_contexts_add(CUcontext context, unsigned long long id, int device);

/* Before the context ends, with no lock held. It returns once no visitor is in there. */
void other_contexts_remove(CUcontext context);

/* Those that have ended unreported. */
void other_contexts_forget_ended(uint64_t devices);

/* It takes no lock. */
bool other_contexts_exist(uint64_t devices);

bool other_contexts_include(uint64_t devices, CUcontext context);

/* On all devices, without those that have ended unreported. */
unsigned other_contexts_count(void);

typedef sluice_status context_visitor(CUcontext context, failure *why);

/* With no lock held. It stops at a failure. */
sluice_status other_contexts_visit(uint64_t devices, context_visitor *visit, failure *why);

#endif
