#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

void fuzz_abort(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

bool is_printable_text(span text) {
    while (text.length > 0) {
        character next = span_first_character(text);
        if (!next.printable)
            return false;
        text = span_after(text, next.length);
    }
    return true;
}

void require_message(const char *message) {
    REQUIRE(message[0] != '\0');
    REQUIRE(is_printable_text(span_of(message)));
}

settings default_settings(void) {
    settings values;
    failure why;
    REQUIRE(unsetenv("SLUICE") == 0);
    REQUIRE(settings_from_environment(&values, &why) == SLUICE_OK);
    return values;
}
