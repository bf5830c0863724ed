/* For tests that walk a table: a miss names its row, and the test goes on. */
#ifndef SLUICE_TESTS_SETTINGS_EXPECT_H
#define SLUICE_TESTS_SETTINGS_EXPECT_H

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static int misses;

static inline void expect(bool holds, const char *input, const char *what) {
    if (!holds) {
        (void)fprintf(stderr, "%s: expected %s\n", text_quote(input).text, what);
        misses++;
    }
}

static inline void expect_text(const char *input, const char *actual, const char *wanted) {
    if (strcmp(actual, wanted) != 0) {
        (void)fprintf(stderr, "%s: got <%s>, not <%s>\n", text_quote(input).text, actual, wanted);
        misses++;
    }
}

static inline void expect_refusal(const char *input, sluice_status status, const failure *why,
                                  const char *part) {
    expect(status == SLUICE_INVALID_SETTING, input, "a refusal");
    if (status != SLUICE_OK && strstr(why->message, part) == NULL)
        expect_text(input, why->message, part);
}

/* xorshift64, so that every run draws the same numbers. */
static inline uint64_t next_random(void) {
    static uint64_t state = 0x5EED;
    state ^= state << 13U;
    state ^= state >> 7U;
    state ^= state << 17U;
    return state;
}

#define EXPECT(input, condition) expect((condition), (input), #condition)
#define COUNT(array) (sizeof(array) / sizeof *(array))

#endif
