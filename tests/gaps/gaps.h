/* A gap is a moment in which long work has let go of the pool's lock. These tests stop that work in
 * a gap, and change the pool from another thread before it goes on. */
#ifndef SLUICE_GAPS_GAPS_H
#define SLUICE_GAPS_GAPS_H

#include "contracts/routes.h"

/* A card on which all pages are of 2 MiB. */
#define GAPS .card = 2 * GIB, .backends = VMM

/* More free blocks than a survey takes in one batch. */
enum { HOLES = 20000 };

/* Runs `action` in each of the next `count` gaps, on a thread of its own. */
void in_gaps(unsigned count, void (*action)(stream s), stream s);

/* Ends that, and returns how many times it ran. */
unsigned gaps_used(void);

/* A caller's own work leaves gaps only for a thread that waits for the lock. This runs `attempt`
 * beside such a thread until it returns true, and skips the test if the two never meet. */
void beside_a_waiter(bool (*attempt)(stream s), stream s);

/* The harness does not track these blocks, since it would walk them after each call. */
void *take(size_t size, stream s);
void give(void *ptr, stream s);

/* Leaves HOLES free blocks of the smallest size between live ones, and frees those. */
void punch_holes(stream s);
void free_between_holes(stream s);

#endif
