/* Judges work as it is queued, so the verdict does not depend on when it runs. */
#ifndef SIM_CHECKER_H
#define SIM_CHECKER_H

#include "context.h"
#include "history.h"

/* A violation, and false, unless the context can reach every byte of the access. */
bool check_reachable(const Access *access, const Context *context);

/* Records a reachable access made under `clock`. A violation if it races with an earlier one. */
void check_order(const Access *access, const Clock *clock);

#endif
