/* The settings. One table defines them, and drives the parser, the command line and the docs. */
#ifndef SLUICE_BASE_SETTINGS_H
#define SLUICE_BASE_SETTINGS_H

#include "base/failure.h"
#include "base/settings_values.h"

/* All zero for none. */
amount settings_limit(const settings *values, int device);

/* The defaults, with $SLUICE over them. */
sluice_status settings_from_environment(settings *values, failure *why);

/* Applies "key=value,key=value". On failure `values` is unchanged. */
sluice_status settings_apply(settings *values, const char *text, failure *why);

/* Fails, naming the key, if `next` changes one of `now` that is fixed once a device is in use. */
sluice_status settings_check_change(const settings *now, const settings *next, failure *why);

#endif
