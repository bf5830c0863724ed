/* Other processes' blocks, mapped here. They belong to no owner, and count nowhere. */
#ifndef SLUICE_SCOPE_IMPORT_H
#define SLUICE_SCOPE_IMPORT_H

#include "pool/pool.h"

/* The layout came from another process, so nothing about it is taken on trust. */
sluice_status import_check(const sluice_export *layout, const int *fds, failure *why);

/* For what import_check has passed. These take the locks that they need. */
sluice_status import_open(pool *self, const sluice_export *layout, const int *fds,
                          uint64_t *address, failure *why);

/* If it fails, it can be called again. */
sluice_status import_close(uint64_t address, failure *why);

#endif
