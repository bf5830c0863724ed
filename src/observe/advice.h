/* Why a request did not fit, and the one step after which it would. */
#ifndef SLUICE_OBSERVE_ADVICE_H
#define SLUICE_OBSERVE_ADVICE_H

#include "observe/census.h"

/* `figures` has the seven parts of the card, and gets the reason and the advice. */
void advise(const shortage *lack, const census *blocks, sluice_oom_report *figures);

#endif
