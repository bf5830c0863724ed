/* Hands out ranges of device addresses. */
#ifndef SIM_ADDRESSES_H
#define SIM_ADDRESSES_H

#include "spans.h"
#include "support.h"

/* Device addresses keep clear of where Linux puts a program, its heap and its libraries. */
#define SEGMENTS_START (1 * TIB)
#define POOLS_START (8 * TIB)
#define OPENED_START (16 * TIB) /* Other processes' segments. */
#define RESERVATIONS_START (17 * TIB)
#define RESERVATIONS_END (84 * TIB)

typedef struct Addresses {
    uint64_t start, end;
    Spans taken;
    uint64_t last_freed; /* Tried first, since the real driver soon repeats an address. */
    uint64_t cursor;     /* Where the search resumes, so that it does not rescan what is taken. */
} Addresses;

/* Places `span`, at `hint` if that is free. False if there is no room. */
bool addresses_take(Addresses *addresses, Span *span, uint64_t size, uint64_t alignment,
                    uint64_t hint);
void addresses_return(Addresses *addresses, Span *span);

#endif
