/* Pausing and resuming a tag, or with NULL everything, on all the pools in use. These take the
 * pools' locks themselves. */
#ifndef SLUICE_SCOPE_PAUSE_H
#define SLUICE_SCOPE_PAUSE_H

#include "pool/pool.h"

sluice_status scope_pause(pool *const *pools, size_t count, const char *tag, bool with_contents,
                          failure *why);
sluice_status scope_resume(pool *const *pools, size_t count, const char *tag, failure *why);

#endif
