/* TensorFlow before 2.7, whose stream-ordered allocator is broken. */
#ifndef SLUICE_PRELOAD_OLD_TENSORFLOW_H
#define SLUICE_PRELOAD_OLD_TENSORFLOW_H

#include <stdbool.h>

/* If the process has one, switches it to cuMemAlloc. */
void old_tensorflow_adapt(void);

/* Lets 2.6 take all of a device's memory in one region, as on stock, unless the user has asked it
 * to grow. Regions that it grew by would fragment a limit that the program counts on. */
void old_tensorflow_stop_growing(void);

/* Whether one has been switched, so that its cuMemAlloc must be served. */
bool old_tensorflow_is_present(void);

#endif
