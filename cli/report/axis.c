#include "report/axis.h"

#include <math.h>

enum { MOST_STEPS = 5 }; /* whose labels fit across a phone */

const unit byte_units[] = {{1, " B"},        {0x1p10, " KiB"}, {0x1p20, " MiB"}, {0x1p30, " GiB"},
                           {0x1p40, " TiB"}, {0x1p50, " PiB"}, {0x1p60, " EiB"}, {0, NULL}};

const unit time_units[] = {{1, " µs"},     {1e3, " ms"},   {1e6, " s"},
                           {60e6, " min"}, {3600e6, " h"}, {0, NULL}};

const unit call_units[] = {{1, ""}, {1e3, "k"}, {1e6, "M"}, {0, NULL}};

static const unit *unit_for(double value, const unit *units) {
    while (units[1].name && units[1].size <= value)
        units++;
    return units;
}

static void add_tick(axis *self, double position, double value, const unit *in, int digits) {
    if (self->count == MOST_TICKS)
        return;
    tick *added = &self->ticks[self->count++];
    double amount = value / in->size;
    added->position = position;
    snprintf(added->label.text, sizeof added->label.text, "%.*g%s", amount < 1000 ? digits : 8,
             amount, in->name);
}

void axis_add(axis *self, double position, double value, const unit *units) {
    add_tick(self, position, value, unit_for(value, units), 4);
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double least) {
    double step = pow(10, floor(log10(least)));
    if (step >= least)
        return step;
    return step * (2 * step >= least ? 2 : 5 * step >= least ? 5 : 10);
}

void axis_add_linear(axis *self, double end, const unit *units) {
    const unit *in = unit_for(units == byte_units ? end : end / 2, units); /* not "0.2 min" */
    const double step = fmax(round_step(end / in->size / (MOST_STEPS + 0.5)) * in->size, 1);
    for (int i = 0; i * step <= end; i++)
        add_tick(self, i * step / end, i * step, in, 4);
}

static void write_axis(FILE *out, const axis *self, const char *name, const char *side) {
    fprintf(out, "<div class='axis %s'>", name);
    for (const tick *each = self->ticks; each < self->ticks + self->count; each++)
        fprintf(out, "<span style='%s:%.2f%%'>%s</span>", side, 100 * each->position,
                each->label.text);
    fputs("</div>\n", out);
}

void frame_begin(FILE *out, const frame *chart) {
    fprintf(out, "<div class='chart %s'><div class='title y'>%s</div>\n", chart->name,
            chart->y.title);
    write_axis(out, &chart->y, "y", "bottom");
    fprintf(out, "<svg viewBox='0 0 %g %g' preserveAspectRatio=none role=img aria-label='%s'>\n",
            chart->width, chart->height, chart->description);
    for (size_t i = 0; chart->has_grid && i < chart->y.count; i++)
        fprintf(out, "<path class=grid d='M0 %.1fH%g'/>",
                chart->height * (1 - chart->y.ticks[i].position), chart->width);
}

void frame_end(FILE *out, const frame *chart) {
    fputs("</svg>\n", out);
    write_axis(out, &chart->x, "x", "left");
    fprintf(out, "<div class='title x'>%s</div></div>\n", chart->x.title);
}
