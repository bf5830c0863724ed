/* One line of progress on standard error, if that is a terminal and the work is long. For one
 * thread. Until progress_start is called, the other calls show nothing. */
#ifndef SLUICE_REPLAY_PROGRESS_H
#define SLUICE_REPLAY_PROGRESS_H

#include <stdint.h>

void progress_start(void);

/* Names the work that follows. */
__attribute__((format(printf, 1, 2))) void progress_step(const char *format, ...);

/* With a total of 0, for unknown, it shows the count. */
void progress_update(uint64_t done, uint64_t total);

/* Call before writing anything else to the terminal. */
void progress_erase(void);

#endif
