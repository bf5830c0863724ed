/* Whether a job's use keeps growing, once it has started up. */
#ifndef SLUICE_REPORT_GROWTH_H
#define SLUICE_REPORT_GROWTH_H

#include "replay/trace.h"

typedef enum trend { TREND_UNKNOWN, TREND_STEADY, TREND_LOWS_RISE, TREND_PEAKS_RISE } trend;

typedef struct growth {
    trend kind;
    uint64_t from, to; /* the first and last peak if only those rise, or else low point */
    uint32_t tag;      /* that gained most between them, if they rise */
    uint64_t tag_gain;
} growth;

sluice_status judge_growth(const trace *recorded, growth *verdict, failure *why);

#endif
