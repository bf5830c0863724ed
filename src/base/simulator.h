/* Where the simulated driver is: beside Sluice's other libraries, in any installation. */
#ifndef SLUICE_BASE_SIMULATOR_H
#define SLUICE_BASE_SIMULATOR_H

#include <limits.h>

/* `neighbour` is any address within one of those libraries. If it is not, the path is the bare
 * name. */
void simulator_path(const void *neighbour, char path[PATH_MAX]);

#endif
