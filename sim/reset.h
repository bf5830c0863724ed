/* What the end of a context destroys. Each part removes what belongs to it. */
#ifndef SIM_RESET_H
#define SIM_RESET_H

#include "mapping.h"

void streams_reset(const Context *context);
void events_reset(const Context *context);
void module_reset(const Context *context);

void segment_drop(Mapping *mapping);
void pinned_drop(Mapping *mapping);
void ipc_drop(Mapping *mapping);

#endif
