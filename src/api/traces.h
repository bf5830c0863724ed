/* Traces, and the list of ranges. */
#ifndef SLUICE_API_TRACES_H
#define SLUICE_API_TRACES_H

#include "base/settings.h"

/* Starts the trace that the settings name, if any. A failure is logged, and stops nothing else. */
void start_trace_of(const settings *values);

#endif
