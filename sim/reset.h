/* What a reset destroys. Each part removes what belongs to the device's context. */
#ifndef SIM_RESET_H
#define SIM_RESET_H

#include "mapping.h"

void streams_reset(int device);
void events_reset(int device);
void module_reset(int device);

void segment_drop(Mapping *mapping);
void pinned_drop(Mapping *mapping);
void ipc_drop(Mapping *mapping);

#endif
