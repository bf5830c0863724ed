/* The frameworks' own variables on memory, read as each framework reads them. */
#ifndef SLUICE_PRELOAD_VARIABLES_H
#define SLUICE_PRELOAD_VARIABLES_H

#include "frameworks.h"

/* What the launcher tells the preload library: a list, with commas, of RUN_SUMMARY and the names of
 * the frameworks that it has said are left alone. */
#define RUN_VARIABLE "SLUICE_RUN"
#define RUN_SUMMARY "summary"

bool launcher_said(const char *word);

/* NULL if it is unset or empty. */
const char *variable_text(const char *name);
bool variable_is_true(const char *name);
bool variable_number(const char *name, double *number);

/* The name of the one that is set, of the two that JAX has. */
const char *variable_of_jax_fraction(void);

/* What a framework's variables ask for. Each source is a variable's name, or NULL if none asks. */
typedef struct wishes {
    amount cap;      /* on the framework's bytes in use */
    amount prealloc; /* a share of 1 is all that the framework would have taken */
    const char *cap_source, *prealloc_source, *deterministic_source;
} wishes;

/* Leaves out what `ours` was given, since Sluice's own settings win. A value that cannot be read
 * is a failure, and the others are read all the same. */
sluice_status variables_read(framework_id id, const settings *ours, wishes *asked, failure *why);

#endif
