/* The libraries that the process has loaded. */
#ifndef SLUICE_PRELOAD_LIBRARIES_H
#define SLUICE_PRELOAD_LIBRARIES_H

#include "base/array.h"

#include <link.h>

/* The program's own name is "". */
typedef ARRAY(struct dl_phdr_info) library_list;

/* A copy, so that the caller may use the loader while it reads. The caller frees `items`, also
 * when host memory ran out and the result is false. */
bool libraries_list(library_list *list);

#endif
