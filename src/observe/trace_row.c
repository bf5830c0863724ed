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

/* printf would take several times as long as everything else in a traced call. These work on eight
 * digits at once, and may write beyond the end that they return. */

enum { EIGHT_DIGITS = 100000000 };

/* One digit's value in each byte, the first in the lowest. It splits by 10,000, 100 and 10. */
static inline uint64_t decimal_digits(uint64_t value) {
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t high = fours * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t twos = high | (fours - 100 * high) << 16;
    high = twos * 103 >> 10 & 0x000F000F000F000F;
    return high | (twos - 10 * high) << 8;
}

static inline char *put_last_digits(char *to, uint64_t digits, unsigned count) {
    uint64_t text = htole64((digits | 0x3030303030303030) >> 8 * (8 - count));
    memcpy(to, &text, sizeof text);
    return to + count;
}

static inline char *put_digits(char *to, uint64_t value, unsigned count) {
    return put_last_digits(to, decimal_digits(value), count);
}

static inline char *put_short_decimal(char *to, uint64_t value) {
    uint64_t digits = decimal_digits(value);
    return put_last_digits(to, digits, 8 - (unsigned)__builtin_ctzll(digits | 1ULL << 56) / 8);
}

static inline char *put_decimal(char *to, uint64_t value) {
    uint64_t high = value / EIGHT_DIGITS;
    if (!high)
        return put_short_decimal(to, value);
    if (high < EIGHT_DIGITS)
        to = put_short_decimal(to, high);
    else
        to = put_digits(put_short_decimal(to, high / EIGHT_DIGITS), high % EIGHT_DIGITS, 8);
    return put_digits(to, value % EIGHT_DIGITS, 8);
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

static void remember_start(row_memory *last, uint32_t thread, uint64_t second) {
    uint64_t hours = second / 3600;
    char *to = then(put_decimal(last->start.text, thread), ',');
    to = then(hours < 10 ? put_digits(to, hours, 2) : put_decimal(to, hours), ':');
    to = then(put_digits(to, second / 60 % 60, 2), ':');
    to = then(put_digits(to, second % 60, 2), '.');
    last->start.length = (size_t)(to - last->start.text);
    last->thread = thread;
    last->second = second;
}

static void remember_place(row_memory *last, uint64_t stream, unsigned device) {
    char *to = then(put_address(then(last->place.text, ','), stream), ',');
    to = then(put_decimal(to, device), ',');
    last->place.length = (size_t)(to - last->place.text);
    last->stream = stream;
    last->device = device;
}

static inline char *put_piece(char *to, const row_piece *piece) {
    memcpy(to, piece->text, sizeof piece->text);
    return to + piece->length;
}

#define PIECE(text)                                                                                \
    { sizeof(text) - 1, text }

char *trace_row_write(char *to, const trace_row *row, row_memory *last) {
    static const row_piece actions[] = {[ACTION_ALLOCATE] = PIECE(",allocate,"),
                                        [ACTION_FAILURE] = PIECE(",allocate failure,"),
                                        [ACTION_FREE] = PIECE(",free,")};
    uint64_t second = row->time / SECOND;
    if (!last->start.length || row->thread != last->thread || second != last->second)
        remember_start(last, row->thread, second);
    if (!last->place.length || row->stream != last->stream || row->device != last->device)
        remember_place(last, row->stream, row->device);
    to = put_digits(put_piece(to, &last->start), row->time % SECOND / MICROSECOND, 6);
    to = then(put_address(put_piece(to, &actions[row->action]), row->address), ',');
    to = put_piece(put_decimal(to, row->size), &last->place);
    to = then(row->tag ? mempcpy(to, row->tag->text, row->tag->length) : to, ',');
    for (size_t i = 0; row->recorded && i < row->recorded->count; i++)
        to = put_address(i ? then(to, ' ') : to, row->recorded->streams[i]);
    return then(to, '\n');
}
