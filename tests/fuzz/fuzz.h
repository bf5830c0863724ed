/* What the fuzz targets share. */
#ifndef SLUICE_TESTS_FUZZ_H
#define SLUICE_TESTS_FUZZ_H

#include "base/settings.h"
#include "base/text.h"

/* Each target defines this. It aborts if a promise is broken, and otherwise says whether the parser
 * accepted the input. */
bool fuzz_input(span input);

_Noreturn void fuzz_abort(const char *file, int line, const char *condition);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_abort(__FILE__, __LINE__, #condition))

/* Whether it is valid UTF-8 with nothing that a terminal would obey. */
bool is_printable_text(span text);

/* A message says something, and is safe to show. */
void require_message(const char *message);

settings default_settings(void);

#endif
