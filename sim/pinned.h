/* Pinned host memory. Every device reaches it at its host address, so it is a mapping too. */
#ifndef SIM_PINNED_H
#define SIM_PINNED_H

#include <stdbool.h>

bool is_pinned(const void *host);

#endif
