/* Tests at the product's defaults, on a simulated card of real size. */
#ifndef SLUICE_SCALE_SCALE_H
#define SLUICE_SCALE_SCALE_H

#include "base/clock.h"
#include "support/harness.h"

#define CARD (80 * GIB)
#define DEFAULT_IDLE (10 * SECOND)
#define DEFAULT_HEADROOM (256 * MIB)
#define SMALLEST_PAGE (2 * MIB)
#define LARGEST_PAGE (32 * MIB)

/* What each TEST here begins with. */
#define AT_SCALE .card = CARD, .defaults = true, .streams = ATTACHED

/* Starts a test that has many blocks: the harness then seldom walks them for the counters. */
stream begin_with_many_blocks(void);

/* Allocates `count` pairs of a transient block and a survivor, and then frees the transients. */
void leave_survivors(size_t count, size_t transient, size_t survivor, stream s);

/* The driver calls so far, plus the library's steps: the blocks, regions and tags that it has
 * visited. Only a checked build counts steps, so a test that needs them is skipped in any other. */
uint64_t work_so_far(void);
void skip_unless_steps_are_counted(void);

/* A neighbour takes all but `left` of what the card has free. */
void neighbour_leaves(uint64_t left);

#endif
