#include "observe/trace_row.h"

#include "base/clock.h"
#include "base/size.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* A spreadsheet would take these for the start of a formula; some skip spaces first. The apostrophe
 * that keeps them text needs one itself, so that a reader can always drop one. */
#define NEED_AN_APOSTROPHE "=+-@' "

tag_cell *tag_cell_create(const char *name) {
    if (!*name)
        return NULL;
    escaped_name escaped = text_escape(name);
    tag_cell *cell = malloc(sizeof *cell + 4 * strlen(name) + sizeof "\"'\"");
    if (!cell)
        return NULL;
    bool is_quoted = strpbrk(name, ",\" ") != NULL;
    char *to = stpcpy(cell->text, is_quoted ? "\"" : "");
    to = stpcpy(to, strchr(NEED_AN_APOSTROPHE, *name) ? "'" : "");
    for (const char *from = escaped.text; *from; from++) {
        /* Where spreadsheets split rows at semicolons, quotes in mid-cell do not protect one. */
        if (*from == ';' || *from == '"')
            to = stpcpy(to, *from == ';' ? "\\x3b" : "\"\"");
        else
            *to++ = *from;
    }
    to = stpcpy(to, is_quoted ? "\"" : "");
    cell->references = 1;
    cell->length = (size_t)(to - cell->text);
    return cell;
}

void tag_cell_release(tag_cell *self) {
    if (self && --self->references == 0)
        free(self);
}

/* printf would take several times as long as everything else in a traced call. */
static inline char *put_digits(char *to, uint64_t value, unsigned count) {
    for (unsigned i = count; i-- > 0; value /= 10)
        to[i] = (char)('0' + value % 10);
    return to + count;
}

static inline char *put_decimal(char *to, uint64_t value) {
    unsigned count = 1;
    for (uint64_t bound = 10; value >= bound && count < 20; bound *= 10)
        count++;
    return put_digits(to, value, count);
}

/* Spreads the eight nibbles over eight bytes, and makes each a digit. */
static inline uint64_t hex_digits(uint32_t value) {
    uint64_t nibbles = value;
    nibbles = (nibbles | nibbles << 16) & 0x0000FFFF0000FFFF;
    nibbles = (nibbles | nibbles << 8) & 0x00FF00FF00FF00FF;
    nibbles = (nibbles | nibbles << 4) & 0x0F0F0F0F0F0F0F0F;
    uint64_t letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
    return htobe64(nibbles + 0x3030303030303030 + letters * ('a' - '0' - 10));
}

static inline char *put_address(char *to, uint64_t value) {
    unsigned count = floor_log2(value | 1) / 4 + 1;
    value <<= 64 - 4 * count;
    uint64_t digits[2] = {hex_digits((uint32_t)(value >> 32)), hex_digits((uint32_t)value)};
    to[0] = '0';
    to[1] = 'x';
    memcpy(to + 2, digits, sizeof digits);
    return to + 2 + count;
}

static inline char *then(char *to, char separator) {
    *to = separator;
    return to + 1;
}

static void begin_rows(row_start *start, uint32_t thread, uint64_t second) {
    uint64_t hours = second / 3600;
    char *to = then(put_decimal(start->text, thread), ',');
    to = then(hours < 10 ? put_digits(to, hours, 2) : put_decimal(to, hours), ':');
    to = then(put_digits(to, second / 60 % 60, 2), ':');
    to = then(put_digits(to, second % 60, 2), '.');
    start->thread = thread;
    start->second = second;
    start->length = (size_t)(to - start->text);
}

char *trace_row_write(char *to, const trace_row *row, row_start *last) {
    uint64_t second = row->time / SECOND;
    if (!last->length || row->thread != last->thread || second != last->second)
        begin_rows(last, row->thread, second);
    memcpy(to, last->text, sizeof last->text);
    to = then(put_digits(to + last->length, row->time % SECOND / MICROSECOND, 6), ',');
    to = then(mempcpy(to, row->action.start, row->action.length), ',');
    to = then(put_address(to, row->address), ',');
    to = then(put_decimal(to, row->size), ',');
    to = then(put_address(to, row->stream), ',');
    to = then(put_decimal(to, row->device), ',');
    to = then(row->tag ? mempcpy(to, row->tag->text, row->tag->length) : to, ',');
    for (size_t i = 0; row->recorded && i < row->recorded->count; i++)
        to = put_address(i ? then(to, ' ') : to, row->recorded->streams[i]);
    return then(to, '\n');
}
