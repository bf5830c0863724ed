/* The settings. One table defines them, and drives the parser, the command line and the docs. */
#ifndef SLUICE_BASE_SETTINGS_H
#define SLUICE_BASE_SETTINGS_H

#include "base/failure.h"
#include "base/size.h"

#include <limits.h>
#include <stdbool.h>

typedef enum backend_choice { BACKEND_AUTO, BACKEND_VMM, BACKEND_PLAIN } backend_choice;

#define SLACK_AUTO (-1.0)

/* The longest text of settings, in bytes. */
enum { SETTINGS_MAX_TEXT = 16384 };

typedef struct settings {
    amount limit; /* all zero for none */
    uint64_t headroom;
    double slack; /* a share, or SLACK_AUTO */
    backend_choice backend;
    bool deterministic;
    int log;               /* the last sluice_log_level that is shown, or 0 for none */
    char driver[PATH_MAX]; /* what dlopen takes, or "sim" */
    uint32_t given;        /* a bit for each key that some text has set: see setting_bit */
} settings;

/* The defaults, with $SLUICE over them. */
sluice_status settings_from_environment(settings *values, failure *why);

/* Applies "key=value,key=value". On failure `values` is unchanged. */
sluice_status settings_apply(settings *values, const char *text, failure *why);

/* Fails, naming the key, if `next` differs from `now` in one that is fixed once a device is in use.
 */
sluice_status settings_check_change(const settings *now, const settings *next, failure *why);

#endif
