/* How a program comes to this library's stand-ins for the driver's calls. A direct link needs
 * nothing, as they have the driver's names; dlsym and cuGetProcAddress are wrapped. */
#ifndef SLUICE_PRELOAD_LOOKUP_H
#define SLUICE_PRELOAD_LOOKUP_H

#include <stdbool.h>

/* The stand-in for a driver's symbol or for dlsym, or NULL. */
void *lookup_stand_in(const char *name);

/* The stand-in for the function of the driver that lies at `address`, or NULL. */
void *lookup_stand_in_at(const void *address);

/* Whether this library comes before the C library, and so stands in for the whole process. */
bool lookup_is_preloaded(void);

/* Whether cuGetProcAddress gave out a call that must be watched, in a form with no stand-in. */
bool lookup_missed_a_call(void);

#endif
