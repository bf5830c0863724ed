/* Memory that the harness does not keep track of: shared, imported or guarded blocks, and those
 * that meet a reset. The calls on bytes wait for their stream. */
#ifndef SLUICE_PROCESS_TESTS_MEMORY_H
#define SLUICE_PROCESS_TESTS_MEMORY_H

#include "support/harness.h"

enum { MAX_PAGES = 16 };

typedef struct exported {
    sluice_export layout;
    int fds[MAX_PAGES];
} exported;

char *alloc(size_t size, stream s);
char *alloc_shared(size_t size, sluice_sharing kind, stream s);
void release(void *ptr, stream s);
sluice_block_info info_of(const void *ptr);

void queue_bytes(void *ptr, size_t size, unsigned char value, stream s);
void write_bytes(void *ptr, size_t size, unsigned char value, stream s);
void expect_bytes(const void *ptr, size_t size, unsigned char value, stream s);

exported export_block(const void *ptr);
char *import_block(const exported *pages, int device);
void close_descriptors(const exported *pages);
size_t open_descriptors(void);

/* Resets the device's primary context, and leaves it to Sluice to start it again. */
void reset_context(int device);

/* Keeps what Sluice logs from now on; `logged` counts the messages that have `words`. */
void keep_log(void);
size_t logged(sluice_log_level level, const char *words);

#endif
