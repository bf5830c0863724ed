/* The timing loop. It runs a trace through any allocator, so that all are timed alike:
 *
 *     pass_init(&run, &recorded, allocator, streams, &why);
 *     pass_result first = pass_run(&run);
 *     ... read the allocator's counters ...
 *     pass_free_live(&run);
 *     ... more passes ...
 *     pass_destroy(&run);
 */
#ifndef SLUICE_REPLAY_PASS_H
#define SLUICE_REPLAY_PASS_H

#include "replay/trace.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both calls return 0, or a code of the allocator's own, which ends the pass. */
typedef struct pass_allocator {
    int (*alloc)(void *context, void **block, size_t size, sluice_stream stream);
    int (*free)(void *context, void *block, sluice_stream stream);
    void *context;
} pass_allocator;

/* Called before each event. It returns as an allocator does. */
typedef int (*pass_hook)(void *context, size_t event);

typedef struct pass {
    const trace *recorded;
    pass_allocator allocator;
    const sluice_stream *streams; /* one for each of the trace's */
    void **blocks;                /* by slot */
    size_t events_done;
    pass_hook before_event; /* or NULL */
    void *hook_context;
} pass;

typedef struct pass_result {
    int error;          /* 0 if the pass finished */
    size_t events_done; /* after an error, the index of the event that failed */
    uint64_t ns;
} pass_result;

/* The trace and the streams must outlast the pass. */
sluice_status pass_init(pass *run, const trace *recorded, pass_allocator allocator,
                        const sluice_stream *streams, failure *why);
void pass_destroy(pass *run);

pass_result pass_run(pass *run);

/* Goes on from where the pass is, until `end` events are done. */
pass_result pass_run_to(pass *run, size_t end);

/* Frees, untimed and each on its own stream, what pass_run left live, whether it finished or not.
 * Call it before the next pass_run. Returns the allocator's first error, or 0. */
int pass_free_live(pass *run);

/* Sorts `values`, of which there must be at least one, and returns the middle one. */
uint64_t median_u64(uint64_t *values, size_t count);

#ifdef __cplusplus
}
#endif

#endif
