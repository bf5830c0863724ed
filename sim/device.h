/* Devices: each has a card's worth of memory and one context, the primary one. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "support.h"

bool device_exists(int device);
/* The device of this thread's current context; an error if it has none. */
CUresult device_current(int *device);
CUcontext device_context(int device);

bool devices_are_peers(int device, int other);
/* Whether the device's context has enabled access to the peer's segments. */
bool context_reaches(int device, int peer);

/* Takes physical bytes from the card, or gives them back. */
CUresult device_charge(int device, uint64_t bytes);
void device_refund(int device, uint64_t bytes);

#endif
