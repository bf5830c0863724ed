#include "support/check.h"

#include "base/size.h"
#include "support/stream.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void check_failed(source_line where, const char *format, ...) {
    fprintf(stderr, "%s:%d: failed: %s\n    ", where.file, where.line, where.text);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    open_gates();
    /* Not exit: other threads may be inside Sluice or the driver. */
    _Exit(EXIT_FAILURE);
}

static _Noreturn void comparison_failed(source_line where, uint64_t a, uint64_t b) {
    check_failed(where, "%" PRIu64 " (%.3f MiB) against %" PRIu64 " (%.3f MiB)", a, (double)a / MIB,
                 b, (double)b / MIB);
}

void check_equal(source_line where, uint64_t a, uint64_t b) {
    if (a != b)
        comparison_failed(where, a, b);
}

void check_at_most(source_line where, uint64_t a, uint64_t b) {
    if (a > b)
        comparison_failed(where, a, b);
}

void check_status(source_line where, sluice_status status, sluice_status expected,
                  const char *words) {
    if (status == SLUICE_OK && expected == SLUICE_OK)
        return;
    const char *message = sluice_last_error();
    if (status != expected)
        check_failed(where, "status %d, not %d; the last error is \"%s\"", (int)status,
                     (int)expected, message);
    if (!*message || !strcasestr(message, words))
        check_failed(where, "the message \"%s\" lacks \"%s\"", message, words);
}
