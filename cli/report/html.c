#include "report/html.h"

#include <inttypes.h>
#include <string.h>

void html_text(FILE *out, const char *text) {
    for (span rest = span_of(text); rest.length > 0;) {
        character next = span_first_character(rest);
        if (!next.printable) {
            for (size_t i = 0; i < next.length; i++)
                fprintf(out, "\\x%02x", (unsigned char)rest.start[i]);
        } else if (next.length == 1 && strchr("&<>\"'", rest.start[0])) {
            fprintf(out, "&#%d;", rest.start[0]);
        } else {
            fwrite(rest.start, 1, next.length, out);
        }
        rest = span_after(rest, next.length);
    }
}

void html_tag(FILE *out, const study *studied, uint32_t tag) {
    if (tag == 0) {
        fputs("<em>no tag</em>", out);
        return;
    }
    fputs("<bdi>", out);
    html_text(out, trace_tag_name(studied->recorded, tag));
    fputs("</bdi>", out);
}

void html_tag_with_colour(FILE *out, const study *studied, uint32_t tag) {
    fprintf(out, "<i class=s%u></i>", studied->tags[tag].series);
    html_tag(out, studied, tag);
}

void html_series_keys(FILE *out, const study *studied) {
    for (unsigned series = 0; series < studied->series_count - studied->has_others; series++) {
        fputs("<li>", out);
        if (studied->recorded->tag_count == 0)
            fputs("<i class=s0></i>in use", out);
        else
            html_tag_with_colour(out, studied, studied->series_tags[series]);
    }
    if (studied->has_others)
        fprintf(out, "<li><i class=s%d></i><em>other tags</em>", SERIES - 1);
}

short_text count_text(uint64_t count) {
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    short_text result = {{0}};
    char *to = result.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    return result;
}

short_text moment_text(const study *studied, uint64_t moment) {
    short_text result;
    const double amount = (double)moment;
    if (!studied->has_times)
        snprintf(result.text, sizeof result.text, "%.20s call%s", count_text(moment).text,
                 plural(moment));
    else if (amount < 1e3)
        snprintf(result.text, sizeof result.text, "%.0f µs", amount);
    else if (amount < 999.5e3)
        snprintf(result.text, sizeof result.text, "%.3g ms", amount / 1e3);
    else if (amount < 600e6)
        snprintf(result.text, sizeof result.text, "%.3g s", amount / 1e6);
    else if (amount < 7200e6)
        snprintf(result.text, sizeof result.text, "%.3g min", amount / 60e6);
    else
        snprintf(result.text, sizeof result.text, "%.1f h", amount / 3600e6);
    return result;
}
