/* What the tests of the policy, of tags and of pausing have in common. */
#ifndef SLUICE_POLICY_SHORTHANDS_H
#define SLUICE_POLICY_SHORTHANDS_H

#include "base/clock.h"
#include "support/harness.h"

/* Moves the simulator's manual clock, or else sleeps. */
void pass_time(uint64_t nanoseconds);

/* The free bytes of the current context's card, as the driver counts them. */
uint64_t card_free_bytes(void);

/* Sets how much of device 0 a simulated neighbour holds. */
void neighbour_holds(uint64_t bytes);

/* Sluice and the simulated driver must both count this much on device 0. */
#define CHECK_HELD(bytes)                                                                          \
    (CHECK_EQ(stats_of(0).held, bytes), CHECK_EQ(sim()->sluice_sim_held(0), bytes))

enum { LOG_SIZE = 4096 };

/* A log callback that adds each line to a text of that size. All must be warnings. */
void append_warning(sluice_log_level level, const char *message, void *log);

sluice_stats tag_stats(int device, const char *tag);
void end_tag(const char *tag);
void pause_tag(const char *tag, unsigned flags);
void resume_tag(const char *tag);

/* How often the simulated driver has had this call, and how many copies it has queued. */
uint64_t calls(const char *name);
uint64_t copies(void);

/* Allocates under a tag, or with NULL under none, and leaves the thread with none. */
block tagged_block(const char *tag, size_t size, stream s);

/* A block with a pattern but without the harness's checks of the counters, for memory that may be
 * paused, or on a clock that the test does not own. The test must free it. */
typedef struct buffer {
    void *ptr;
    size_t size;
    uint32_t pattern;
    stream home;
} buffer;

buffer tagged_buffer(const char *tag, size_t size, stream s);

/* Queues a new pattern. It changes every few MiB, so that pages that trade places are noticed. */
void buffer_fill(buffer *b);

/* Queues a check of the pattern, whose verdict card_finish gives. */
void buffer_check(buffer b);

void buffer_free(buffer b);
void buffer_check_and_free(buffer b);

#endif
