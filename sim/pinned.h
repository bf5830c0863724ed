/* Pinned host memory. */
#ifndef SIM_PINNED_H
#define SIM_PINNED_H

#include <stdbool.h>

bool is_pinned(const void *host);

#endif
