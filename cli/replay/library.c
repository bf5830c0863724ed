#include "replay/library.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sluice_status fail_with_first_line(failure *why, sluice_status status, const char *text) {
    return FAIL(why, status, "%.*s", (int)strcspn(text, "\n"), text);
}

sluice_status from_sluice(sluice_status status, failure *why) {
    return status == SLUICE_OK ? SLUICE_OK : fail_with_first_line(why, status, sluice_last_error());
}

sluice_status configure(failure *why, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = from_sluice(sluice_configure(text), why);
    free(text);
    return status;
}
