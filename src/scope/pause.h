/* Pausing and resuming a tag, or with NULL everything, on one device. These take the pool's lock.
 */
#ifndef SLUICE_SCOPE_PAUSE_H
#define SLUICE_SCOPE_PAUSE_H

#include "pool/pool.h"

/* They set *known if the tag has an account here, and otherwise do nothing. */
sluice_status scope_pause(pool *self, const char *tag, bool with_contents, bool *known,
                          failure *why);
sluice_status scope_resume(pool *self, const char *tag, bool *known, failure *why);

#endif
