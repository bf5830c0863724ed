#include "replay/csv.h"

#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

sluice_status csv_refill(csv *table, failure *why) {
    int count = gzread(table->file, table->input, sizeof table->input);
    int error = Z_OK;
    gzerror(table->file, &error);
    if (error == Z_ERRNO)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "cannot be read: %s", strerror(errno));
    if (error == Z_MEM_ERROR)
        return FAIL_HOST_MEMORY(why);
    if (error != Z_OK || count < 0)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the gzip data is %s",
                    error == Z_BUF_ERROR ? "truncated" : "damaged");
    table->input_next = 0;
    table->input_end = (size_t)count;
    table->has_ended = count == 0;
    return SLUICE_OK;
}

sluice_status csv_read_from(csv *table, int descriptor, failure *why) {
    if (table->file)
        gzclose(table->file);
    table->file = gzdopen(descriptor, "rb");
    if (!table->file) {
        close(descriptor);
        return FAIL_HOST_MEMORY(why);
    }
    TRY(csv_refill(table, why));
    if (strncmp(table->input, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        table->input_next = strlen(BYTE_ORDER_MARK);
    return SLUICE_OK;
}

static sluice_status open_input(csv *table, const char *path, failure *why) {
    int descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "cannot be opened: %s", strerror(errno));
    return csv_read_from(table, descriptor, why);
}

sluice_status csv_open(csv **table, const char *path, failure *why) {
    *table = calloc(1, sizeof **table);
    if (!*table)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = open_input(*table, path, why);
    if (status != SLUICE_OK) {
        csv_close(*table);
        *table = NULL;
    }
    return status;
}

void csv_close(csv *table) {
    if (table->file)
        gzclose(table->file);
    free(table);
}

/* A machine that stops can leave zeros at the end of a file that was being written. */
static sluice_status skip_final_zeros(csv *table, failure *why) {
    while (table->separator && !table->has_ended && table->input[table->input_next - 1] == '\0') {
        if (table->input_next == table->input_end)
            TRY(csv_refill(table, why));
        table->input_next += !table->has_ended;
    }
    if (table->has_ended)
        return SLUICE_OK;
    return CSV_FAIL(table, why, "%s",
                    "a NUL byte: this is UTF-16, a workbook or other binary data; "
                    "save it as CSV in UTF-8");
}

/* Gives EOF at the end, and one '\n' for each LF, CRLF or CR. */
static inline sluice_status next_byte(csv *table, int *byte, failure *why) {
    bool ends_crlf = false;
    do {
        if (table->input_next == table->input_end)
            TRY(csv_refill(table, why));
        *byte = table->input_end > 0 ? (unsigned char)table->input[table->input_next++] : EOF;
        ends_crlf = *byte == '\n' && table->after_carriage_return;
        table->after_carriage_return = *byte == '\r';
    } while (ends_crlf);
    if (*byte == '\r' || *byte == '\n') {
        *byte = '\n';
        table->lines_ended++;
    }
    if (*byte != '\0')
        return SLUICE_OK;
    *byte = EOF;
    return skip_final_zeros(table, why);
}

static bool separates(const csv *table, int byte) {
    if (table->separator)
        return byte == table->separator;
    return byte == ',' || byte == ';' || byte == '\t';
}

typedef enum cell_state { CELL_STARTING, CELL_BARE, CELL_QUOTED, CELL_AFTER_QUOTE } cell_state;

/* Where the row being read stands. */
typedef struct cursor {
    char *cell_start;
    char *end;
    cell_state state;
} cursor;

static void end_cell(csv *table, cursor *at, char ended_by) {
    span text = {at->cell_start, (size_t)(at->end - at->cell_start)};
    table->cells[table->cell_count++] = (csv_cell){text, ended_by, at->state == CELL_AFTER_QUOTE};
    at->cell_start = at->end;
    at->state = CELL_STARTING;
}

/* A quote opens only at the start of a cell; inside, a doubled one stands for itself. */
static void take_byte(csv *table, cursor *at, char byte) {
    if (at->state == CELL_QUOTED) {
        if (byte == '"')
            at->state = CELL_AFTER_QUOTE;
        else
            *at->end++ = byte;
    } else if (separates(table, byte)) {
        end_cell(table, at, byte);
    } else if (byte == '"' && at->state != CELL_BARE) {
        if (at->state == CELL_AFTER_QUOTE)
            *at->end++ = byte;
        at->state = CELL_QUOTED;
    } else if (byte != ' ' || at->state != CELL_STARTING) {
        *at->end++ = byte;
        at->state = CELL_BARE;
    }
}

/* The fast path: in a bare cell, copies up to `most` bytes that can mean nothing special. */
static size_t take_ordinary_bytes(csv *table, cursor *at, size_t most) {
    const char *from = table->input + table->input_next;
    char *to = at->end;
    most = min_u64(most, table->input_end - table->input_next);
    size_t count = 0;
    for (; count < most && from[count] > ',' && from[count] != ';'; count++)
        to[count] = from[count];
    table->input_next += count;
    at->end += count;
    return count;
}

sluice_status csv_next_row(csv *table, failure *why) {
    cursor at = {table->row, table->row, CELL_STARTING};
    table->cell_count = 0;
    table->line = table->lines_ended + 1;
    for (size_t length = 0;; length++) {
        int byte = 0;
        TRY(next_byte(table, &byte, why));
        if (byte == EOF && length == 0)
            return SLUICE_OK;
        if (at.state != CELL_QUOTED && (byte == '\n' || byte == EOF))
            break;
        if (byte == EOF && table->forgives_cut && table->lines_ended < table->line)
            break; /* the last row was cut short within its quotes */
        if (at.state == CELL_QUOTED && (byte == EOF || length == CSV_MAX_ROW_BYTES))
            return CSV_FAIL(table, why, "%s", "a quote is opened and not closed");
        if (length == CSV_MAX_ROW_BYTES)
            return CSV_FAIL(table, why, "the row is longer than the limit of %d bytes",
                            CSV_MAX_ROW_BYTES);
        take_byte(table, &at, (char)byte);
        if (at.state == CELL_BARE)
            length += take_ordinary_bytes(table, &at, CSV_MAX_ROW_BYTES - length - 1);
    }
    if (table->line > CSV_MAX_LINES)
        return CSV_FAIL(table, why, "the file is longer than the limit of %d lines", CSV_MAX_LINES);
    end_cell(table, &at, 0);
    return SLUICE_OK;
}
