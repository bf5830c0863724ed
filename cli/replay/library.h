/* Calls of Sluice from a command, with their failures in the command's form. */
#ifndef SLUICE_REPLAY_LIBRARY_H
#define SLUICE_REPLAY_LIBRARY_H

#include "base/failure.h"

/* An out-of-memory report gives its cause in its first line. */
sluice_status fail_with_first_line(failure *why, sluice_status status, const char *text);

/* Turns the result of a call of Sluice into a failure. */
sluice_status from_sluice(sluice_status status, failure *why);

/* sluice_configure, for the command's own choices. */
__attribute__((format(printf, 2, 3))) sluice_status configure(failure *why, const char *format,
                                                              ...);

#endif
