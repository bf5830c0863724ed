/* Pinned host memory. Every device reaches it at its host address, so it is a mapping too. */
#ifndef SIM_PINNED_H
#define SIM_PINNED_H

#include "support.h"

/* A violation if it was pinned until a reset. */
CUresult pinned_or_pageable(const void *host, bool *pageable);

#endif
