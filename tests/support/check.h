/* Checks. The first that fails ends the process. */
#ifndef SLUICE_SUPPORT_CHECK_H
#define SLUICE_SUPPORT_CHECK_H

#include "sluice.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct source_line {
    const char *file;
    int line;
    const char *text;
} source_line;

#define HERE(text) ((source_line){__FILE__, __LINE__, (text)})

#define CHECK(condition, ...) ((condition) ? (void)0 : check_failed(HERE(#condition), __VA_ARGS__))
#define CHECK_EQ(a, b) check_equal(HERE(#a " == " #b), (uint64_t)(a), (uint64_t)(b))
#define CHECK_LE(a, b) check_at_most(HERE(#a " <= " #b), (uint64_t)(a), (uint64_t)(b))
#define CHECK_OK(call) check_status(HERE(#call), (call), SLUICE_OK, "")

/* The call returns `status`, and sluice_last_error has `words`, in any letter case. */
#define CHECK_FAILS(call, status, words) check_status(HERE(#call), (call), (status), (words))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

__attribute__((format(printf, 2, 3))) _Noreturn void check_failed(source_line where,
                                                                  const char *format, ...);
void check_equal(source_line where, uint64_t a, uint64_t b);
void check_at_most(source_line where, uint64_t a, uint64_t b);
void check_status(source_line where, sluice_status status, sluice_status expected,
                  const char *words);

#endif
