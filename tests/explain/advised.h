/* Requests that fail, their reports, and following the advice. The blocks here are plain pointers
 * on device 0, which the tests find again with sluice_list_ranges. */
#ifndef SLUICE_EXPLAIN_ADVISED_H
#define SLUICE_EXPLAIN_ADVISED_H

#include "graphs/capturing.h"

typedef struct wish {
    size_t size;
    stream on;
    const char *tag;
    block_origin origin;
} wish;

sluice_status ask(wish wanted, void **ptr);
void *take(size_t size, const char *tag, stream s);
void give_back(void *ptr, stream s);

/* Frees every live block, and destroys the graphs that were kept. */
void give_back_all(stream s);

/* Captures a graph with scratch memory, for `follow` or `give_back_all` to destroy. */
void keep_graph(size_t scratch_size, stream s);

void neighbour_holds(uint64_t bytes);

/* This thread's, having checked that its figures agree with each other and with the driver. */
sluice_oom_report checked_report(void);

/* The request must fail. */
sluice_oom_report refusal_of(wish wanted);

/* Takes the step as the text words it, and checks that the request then succeeds. */
void *follow(const sluice_oom_report *report, wish wanted);

/* The text has `words`. */
#define CHECK_SAYS(text, words) CHECK(strstr((text), (words)), "not '%s' in: %s", (words), (text))

typedef struct ranges {
    sluice_range *items; /* without their tags; the caller frees it */
    size_t count;
} ranges;

ranges ranges_now(void);

#endif
