/* A relay is a stream of this library's own, which stands in for a stream of another context, so
 * that Sluice does not depend on that context's events or life. */
#ifndef SLUICE_PRELOAD_RELAYS_H
#define SLUICE_PRELOAD_RELAYS_H

#include "streams.h"

CUresult relay_for(int device, const stream_facts *foreign, CUstream *found);

void relays_before_reset(int device);

#endif
