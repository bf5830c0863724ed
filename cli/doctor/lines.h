/* Reading what a Python has printed, or a package's manifest. */
#ifndef SLUICE_DOCTOR_LINES_H
#define SLUICE_DOCTOR_LINES_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Without its newline. False at the end. */
static inline bool read_line(FILE *from, char line[PATH_MAX]) {
    if (!fgets(line, PATH_MAX, from))
        return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

#endif
