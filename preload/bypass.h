/* The memory that goes around Sluice, and the proof that the rest does not. */
#ifndef SLUICE_PRELOAD_BYPASS_H
#define SLUICE_PRELOAD_BYPASS_H

#include "base/private.h"
#include "ledger.h"

typedef enum bypass_cause {
    BYPASS_NONE,
    BYPASS_FRAMEWORK, /* the caller uses cuMemAlloc, or is left alone */
    BYPASS_SPECIAL_POOL,
    BYPASS_OTHER_CONTEXT,
    BYPASS_CAPTURE,
    BYPASS_MAPPED,
    BYPASS_CAUSES
} bypass_cause;

/* If the driver has run out, gives it Sluice's free pages, as its own pools would, and
 * then the neighbours'. True if it is worth asking again. */
bool bypass_make_room(CUresult result, int device, uint64_t size, refusals *so_far);

/* Counts what the driver has served, and enters it in the ledger. */
void bypass_add(const entry *added, framework_id id, bypass_cause cause);
void bypass_subtract(const entry *freed);

/* The bytes of the live entries that are `is_mapped`. */
uint64_t bypass_mapped(int device);

#endif
