/* The numbers in a trace's cells, as RMM writes them and as spreadsheets write them back. Each
 * function returns NULL, or what is wrong with the text, worded to follow it in a sentence. */
#ifndef SLUICE_REPLAY_NUMBERS_H
#define SLUICE_REPLAY_NUMBERS_H

#include "base/text.h"

/* A pointer or a stream: hexadecimal with or without "0x", or "(nil)". */
const char *read_address(span text, uint64_t *value);

/* A size: "1048576", "1,048,576", "1 048 576", "1048576.0" or "1.048576E+06". `thousands` remembers
 * the file's thousands separator, or is 0; without it "512.000" is ambiguous. */
const char *read_byte_count(span text, char *thousands, uint64_t *value);

/* "09:15:00.000001" as microseconds. Returns false for anything else: times are only for show. */
bool read_clock(span text, uint64_t *microseconds);

#endif
