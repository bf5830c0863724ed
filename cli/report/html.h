/* Text for the page. */
#ifndef SLUICE_REPORT_HTML_H
#define SLUICE_REPORT_HTML_H

#include "base/size.h"
#include "report/study.h"

#include <stdio.h>

/* Any bytes stay text, in an element or in a quoted attribute. */
void html_text(FILE *out, const char *text);

/* A tag's name, or "no tag"; with its colour in front. */
void html_tag(FILE *out, const study *studied, uint32_t tag);
void html_tag_with_colour(FILE *out, const study *studied, uint32_t tag);

/* The items of a legend, one for each series. */
void html_series_keys(FILE *out, const study *studied);

/* "1,234,567". */
short_text count_text(uint64_t count);

/* A moment or a lifetime of a study: "1.25 ms", or "1,200 calls". */
short_text moment_text(const study *studied, uint64_t moment);

#endif
