/* Trace files, in a folder that is removed when the test ends. */
#ifndef SLUICE_EXPLAIN_TRACED_H
#define SLUICE_EXPLAIN_TRACED_H

#include "advised.h"

/* Makes the folder, and goes there. */
void enter_scratch_folder(void);

/* The whole file. Good until the next call. */
const char *text_of(const char *path);

typedef struct row {
    uint64_t thread, microseconds;
    char action[20];
    uint64_t pointer, size, stream, device;
    char rest[1200]; /* the Tag and RecordedStreams cells, as written */
} row;

/* Passes each row, having checked that RMM's reader would take it and that time never goes back.
 * Returns how many there were. `visit` may be NULL. */
size_t read_rows(const char *path, void (*visit)(const row *each, void *user), void *user);

/* The file's row `index`, from 0. */
row row_at(const char *path, size_t index);

/* As `sluice replay` reads it. Every free must have its allocation. */
typedef struct replayed {
    uint64_t events, peak_in_use, live_at_end, failed_allocations;
} replayed;

replayed read_for_replay(const char *path);

#endif
