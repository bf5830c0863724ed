#ifndef SLUICE_FAILURES_SCENARIO_H
#define SLUICE_FAILURES_SCENARIO_H

/* Grows, moves, trims, tags, pauses, resumes, shares and captures, in 32 MiB. It outlasts one
 * injected failure, and ends with nothing held. */
void play_the_scenario(void);

#endif
