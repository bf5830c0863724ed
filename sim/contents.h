/* The bytes of one piece of physical memory, as runs, so that a fill costs the same at any size. */
#ifndef SIM_CONTENTS_H
#define SIM_CONTENTS_H

#include "spans.h"

typedef struct Contents {
    unsigned char *flat; /* If set, plain memory that holds the bytes instead. Not owned. */
    Spans runs;
    uint32_t garbage; /* The word wherever nothing was written. */
} Contents;

/* The byte at offset n becomes byte n % 4 of the word. */
void contents_fill(Contents *contents, uint64_t start, uint64_t end, uint32_t word);
void contents_write(Contents *contents, uint64_t start, uint64_t end, const unsigned char *from);
void contents_read(const Contents *contents, uint64_t start, uint64_t end, unsigned char *to);
void contents_copy(Contents *contents, uint64_t start, uint64_t end, const Contents *from,
                   uint64_t from_start);
/* How many words differ from `expected`. Both offsets are multiples of 4. */
uint64_t contents_count_wrong(const Contents *contents, uint64_t start, uint64_t end,
                              uint32_t expected);
void contents_clear(Contents *contents);

#endif
