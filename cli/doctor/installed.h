/* Which frameworks are installed, from the names of files: importing one takes seconds, and may
 * take the GPU. */
#ifndef SLUICE_DOCTOR_INSTALLED_H
#define SLUICE_DOCTOR_INSTALLED_H

#include "doctor/pytorch.h"
#include "preload/frameworks.h"

#include <limits.h>

typedef struct package {
    framework_id framework;
    char name[NAME_MAX + 1];
    char version[NAME_MAX + 1];
} package;

typedef struct installation {
    char python[PATH_MAX];                 /* the python3 on the PATH, or empty */
    package packages[FRAMEWORK_COUNT + 1]; /* one of each for Python, and TensorFlow.js */
    size_t count;
    pytorch_route pytorch; /* zeros if it is not installed */
} installation;

/* `found` must be zeros. */
void find_installed(installation *found);

#endif
