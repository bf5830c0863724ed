/* Byte counts, shares and durations: arithmetic, reading and writing. */
#ifndef SLUICE_BASE_SIZE_H
#define SLUICE_BASE_SIZE_H

#include "base/failure.h"
#include "base/text.h"

#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define TIB ((uint64_t)1 << 40)

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* The next length of a pause that grows with each try. After none, it is `least`. */
static inline uint64_t doubled_within(uint64_t last, uint64_t least, uint64_t most) {
    return min_u64(max_u64(2 * last, least), most);
}

/* For qsort and bsearch. */
static inline int compare_u64(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* a - b, or 0 if b is the larger. */
static inline uint64_t excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static inline uint64_t round_up(uint64_t value, uint64_t power_of_two) {
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

/* For these two, `value` must not be 0. */
static inline size_t lowest_set_bit(uint64_t value) {
    return (unsigned)__builtin_ctzll(value);
}

static inline unsigned floor_log2(uint64_t value) {
    return 63U - (unsigned)__builtin_clzll(value);
}

/* Bytes, or a share of the card's memory. At most one of the two is not zero. */
typedef struct amount {
    uint64_t bytes;
    double share;
} amount;

static inline bool amount_is_zero(amount value) {
    return value.bytes == 0 && value.share == 0;
}

static inline uint64_t amount_bytes(amount value, uint64_t card_bytes) {
    return value.share > 0 ? (uint64_t)(value.share * (double)card_bytes) : value.bytes;
}

/* These read what a user typed. They fail with SLUICE_INVALID_SETTING and a message that quotes
 * the text and suggests a fix; the caller adds what the text was for. */

/* "20GiB", "1.5 g", "512B" or "0". Any other bare number is ambiguous. */
sluice_status size_parse(span text, uint64_t *bytes, failure *why);

/* "50%", "0.5" or "0", up to 100%. */
sluice_status share_parse(span text, double *share, failure *why);

/* Either of those. */
sluice_status amount_parse(span text, amount *value, failure *why);

/* "500ms", "1.5 s", "2min", "1h" or "0", in nanoseconds. Any other bare number is ambiguous. */
sluice_status duration_parse(span text, uint64_t *nanoseconds, failure *why);

/* A size for people, such as "1.50 GiB". Returned by value, to be used as size_text(n).text. */
typedef struct short_text {
    char text[32];
} short_text;

short_text size_text(uint64_t bytes);

/* Texts that read back as the same value, such as "1536MiB" and "12.5%". */
short_text size_exact_text(uint64_t bytes);
short_text share_text(double share);
short_text duration_text(uint64_t nanoseconds);

#endif
