/* A chart's frame. Its marks are SVG that is stretched to fit, and its labels are HTML, which keeps
 * its size at any width without a script. */
#ifndef SLUICE_REPORT_AXIS_H
#define SLUICE_REPORT_AXIS_H

#include "report/html.h"

enum { MOST_TICKS = 16 };

typedef struct tick {
    double position; /* from 0 to 1: rightward, or upward */
    short_text label;
} tick;

typedef struct axis {
    const char *title;
    tick ticks[MOST_TICKS];
    size_t count;
} axis;

/* The units of a quantity, in rising order. The list ends with zeros. */
typedef struct unit {
    double size;
    const char *name;
} unit;

extern const unit byte_units[], time_units[], call_units[];

/* Labels `value` in the largest unit that it reaches. */
void axis_add(axis *self, double position, double value, const unit *units);

/* Adds up to six round values from 0 to `end`. */
void axis_add_linear(axis *self, double end, const unit *units);

typedef struct frame {
    const char *name; /* its class */
    const char *description;
    axis x, y;
    double width, height; /* of the marks' coordinates, in which y runs downward */
    bool has_grid;
} frame;

/* The marks go between these. */
void frame_begin(FILE *out, const frame *chart);
void frame_end(FILE *out, const frame *chart);

#endif
