/* In use, stacked by tag, and held. */
#include "report/axis.h"
#include "report/page.h"

#include <math.h>

enum { HEIGHT = 1000 };

/* One step for each column, from the left edge. */
static void write_steps(FILE *out, const uint64_t *values, size_t count, double top) {
    long last = -1;
    for (size_t i = 0; i < count; i++) {
        long y = lround(HEIGHT * (1 - ((double)values[i] / top)));
        if (y != last)
            fprintf(out, i == 0 ? "M%zu %ld" : "H%zuV%ld", i, y);
        last = y;
    }
    fprintf(out, "H%zu", count);
}

/* From the top down, each area is painted over the last, so that no seams show. */
static void write_series(FILE *out, const study *studied, double top) {
    uint64_t stacked[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        stacked[i] = studied->columns[i].in_use;
    for (unsigned series = studied->series_count; series-- > 0;) {
        fprintf(out, "<path class=s%u d='", series);
        write_steps(out, stacked, COLUMNS, top);
        fprintf(out, "V%dH0z'/>\n", HEIGHT);
        for (size_t i = 0; i < COLUMNS; i++)
            stacked[i] -= studied->columns[i].by_series[series];
    }
}

static void write_held(FILE *out, const placement *placed, double top, bool as_area) {
    if (placed->columns_reached == 0)
        return;
    fprintf(out, "<path class=%s d='", as_area ? "cached" : "held");
    write_steps(out, placed->held, placed->columns_reached, top);
    if (as_area)
        fprintf(out, "V%dH0z", HEIGHT);
    fputs("'/>\n", out);
}

/* Unseen strips that give the figures under the pointer. */
static void write_tips(FILE *out, const findings *found) {
    enum { WIDTH = 4 };
    const study *studied = &found->studied;
    for (size_t first = 0; first < COLUMNS; first += WIDTH) {
        size_t highest = first;
        for (size_t i = first; i < first + WIDTH; i++)
            highest = studied->columns[i].in_use > studied->columns[highest].in_use ? i : highest;
        uint64_t moment = (uint64_t)((double)studied->duration * (double)highest / COLUMNS);
        fprintf(out, "<rect class=tip x=%zu width=%d height=%d><title>%s: %s in use", first, WIDTH,
                HEIGHT, moment_text(studied, moment).text,
                size_text(studied->columns[highest].in_use).text);
        if (highest < found->placed.columns_reached)
            fprintf(out, ", %s held", size_text(found->placed.held[highest]).text);
        fputs("</title></rect>\n", out);
    }
}

void write_time_chart(FILE *out, const findings *found) {
    const study *studied = &found->studied;
    const placement *placed = &found->placed;
    const double top =
        1.04 * (double)max_u64(studied->recorded->peak_in_use, placed->measured.stats.peak_held);
    frame chart = {.name = "time",
                   .description = "Memory in use and held, over the trace",
                   .x.title = studied->has_times ? "time" : "calls",
                   .y.title = "memory",
                   .width = COLUMNS,
                   .height = HEIGHT,
                   .has_grid = true};
    axis_add_linear(&chart.x, (double)studied->duration, moment_units(studied));
    axis_add_linear(&chart.y, top, byte_units);
    fputs("<section id=time><h2>In use and held</h2><ul class=legend>", out);
    html_series_keys(out, studied);
    fputs("<li><i class=held></i>held</ul>\n", out);
    frame_begin(out, &chart);
    write_held(out, placed, top, true);
    write_series(out, studied, top);
    write_held(out, placed, top, false);
    write_tips(out, found);
    frame_end(out, &chart);
    fputs("<p class=note>Each column shows its highest moment. Held is what Sluice has taken from "
          "the driver.</section>\n",
          out);
}
