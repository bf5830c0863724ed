/* Where the rest of this installation lies. */
#ifndef SLUICE_CLI_OWN_FILES_H
#define SLUICE_CLI_OWN_FILES_H

#include "base/failure.h"

#include <limits.h>

typedef struct path {
    char text[PATH_MAX];
} path;

/* Finds a file of Sluice's own, by its place in the folder of libraries. */
sluice_status find_own(const char *name, path *found, failure *why);

#endif
