/* The command line of one command: its own flags, a flag for every setting, and --help. */
#ifndef SLUICE_CLI_OPTIONS_H
#define SLUICE_CLI_OPTIONS_H

#include "base/settings.h"

#include <stdbool.h>

/* Beside EXIT_SUCCESS. */
enum {
    EXIT_NEGATIVE = 1, /* a negative answer: it does not fit, there is no GPU */
    EXIT_USAGE = 2     /* bad usage or input */
};

/* A flag of a command's own, written `--name VALUE` or `--name=VALUE`. The last one given wins. */
typedef struct flag {
    const char *name;       /* without dashes */
    const char *value_name; /* such as "SIZE", or NULL if it takes no value */
    const char *meaning;    /* one line, for --help */
    const char **value;     /* receives the value; unused if it takes none */
    bool *given;            /* set if the flag is there; may be NULL if it takes a value */
} flag;

typedef struct command_syntax {
    const char *name;         /* such as "replay" */
    const char *operand;      /* the name of its one required operand, such as "TRACE", or NULL */
    const char *summary;      /* for --help; may have several lines */
    const char *example;      /* a whole command line, for --help */
    const flag *flags;        /* ends with a row of zeros */
    const char *only_setting; /* the one key that it takes as a flag, or NULL for all */
    bool runs_operand;        /* the operand is a program, and all that follows is its own */
} command_syntax;

typedef struct options {
    const char *operand; /* a lone "-" is an operand, as is all after "--" */
    char **program;      /* with runs_operand: it and its arguments, ending with NULL */
    char settings_text[SETTINGS_MAX_TEXT + 1]; /* the setting flags, for sluice_configure */
    settings values;                           /* the defaults, then $SLUICE, then those flags */
    uint32_t from_environment, from_flags;     /* which keys each has set: see setting_bit */
} options;

/* Reads a command's arguments; argv[0] is the command's name. If the command should go on, returns
 * true. Otherwise it has printed the help or an error, and the command returns *exit_status. */
bool options_parse(const command_syntax *syntax, int argc, char **argv, options *parsed,
                   int *exit_status);

typedef enum conflict { CONFLICT_NONE, CONFLICT_SOMEWHERE, CONFLICT_EVERYWHERE } conflict;

/* On which devices the settings contradict each other, and how. They may come in any order, so the
 * library refuses that only at a device's first use. */
conflict find_conflict(const settings *values, failure *why);

/* Prints "sluice COMMAND: MESSAGE" and a newline to standard error. `command` may be NULL. Users'
 * text in a message goes through text_quote. */
__attribute__((format(printf, 2, 3))) void complain(const char *command, const char *format, ...);

#endif
