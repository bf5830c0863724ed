/* Stopping a thread inside Sluice, in a simulated driver call that takes or exports memory. A test
 * that needs a lock which that thread holds runs into its timeout. */
#ifndef SLUICE_PROCESS_TESTS_STALL_H
#define SLUICE_PROCESS_TESTS_STALL_H

/* Before Sluice first uses the driver. */
void stall_prepare(void);

/* Runs `body` in a new thread, and returns once that is inside such a call. */
void stall_begin(void (*body)(void *item), void *item);

/* Lets the thread go on, and waits for it. */
void stall_end(void);

#endif
