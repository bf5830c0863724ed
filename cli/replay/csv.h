/* Rows of cells from a plain or gzipped file, as programs and spreadsheets write them. */
#ifndef SLUICE_REPLAY_CSV_H
#define SLUICE_REPLAY_CSV_H

#include "base/failure.h"
#include "base/text.h"

#include <zlib.h>

enum { CSV_MAX_ROW_BYTES = 65536, CSV_MAX_LINES = 100000000, CSV_INPUT_BYTES = 65536 };

typedef struct csv_cell {
    span text;     /* without its quotes, not trimmed */
    char ended_by; /* a separator, or 0 for the last cell */
    bool is_quoted;
} csv_cell;

typedef struct csv {
    /* The current row. It has at least one cell, or none at the end of the file. */
    csv_cell cells[CSV_MAX_ROW_BYTES + 1];
    size_t cell_count;
    uint32_t line; /* on which it starts */

    bool has_ended; /* the file has, so the row has no line ending and may have been cut short */

    char separator;    /* until the caller sets it, a comma, a semicolon and a tab all separate */
    bool forgives_cut; /* the caller lets the last line end within quotes */

    gzFile file;
    uint32_t lines_ended;
    bool after_carriage_return;
    size_t input_next;
    size_t input_end;
    char input[CSV_INPUT_BYTES];
    char row[CSV_MAX_ROW_BYTES]; /* the cells' text */
} csv;

/* "-" is standard input. */
sluice_status csv_open(csv **table, const char *path, failure *why);
void csv_close(csv *table);

/* Replaces `input` with the file's next bytes, or with none at its end. */
sluice_status csv_refill(csv *table, failure *why);

/* Goes on with another file, and owns its descriptor whatever it returns. */
sluice_status csv_read_from(csv *table, int descriptor, failure *why);

sluice_status csv_next_row(csv *table, failure *why);

/* Blames the current row. */
#define CSV_FAIL(table, why, format, ...)                                                          \
    FAIL(why, SLUICE_INVALID_ARGUMENT, "line %u: " format, (unsigned)(table)->line, __VA_ARGS__)

#endif
