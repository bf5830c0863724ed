/* A view that fills the terminal and is redrawn. Any way out leaves the terminal as it was. */
#ifndef SLUICE_CLI_MONITOR_LIVE_H
#define SLUICE_CLI_MONITOR_LIVE_H

#include "base/text.h"

/* Whether standard output is a terminal that can show it. */
bool live_is_possible(void);

/* From here on, Ctrl-C ends the program with success. */
void live_begin(void);
void live_end(void);

/* Shows as many of the lines as fit. */
void live_draw(span lines);

/* Waits until it is time to draw again. False if the user has pressed q. */
bool live_wait(void);

#endif
