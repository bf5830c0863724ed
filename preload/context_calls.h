/* Tells the library of the program's contexts beside the primary ones, whose streams may use its
 * blocks. See order/other_contexts.h. */
#ifndef SLUICE_PRELOAD_CONTEXT_CALLS_H
#define SLUICE_PRELOAD_CONTEXT_CALLS_H

#include <stdbool.h>

/* For a library that is loaded late. If CUDA has started, contexts may have been made unseen. So
 * this thread's is reported now, and from now on each that becomes current. False if host memory
 * ran out. */
bool contexts_catch_up(void);

#endif
