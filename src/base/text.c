#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum {
    REPLACEMENT_CHARACTER = 0xFFFD,
    LONGEST_COMPARED = 32, /* no word that is offered as a fix is longer */
    QUOTED_PER_END = 112   /* bytes shown of each end of a long text */
};

span span_of(const char *text) {
    return (span){text, strlen(text)};
}

span span_before(span text, size_t count) {
    return (span){text.start, count};
}

span span_after(span text, size_t count) {
    return (span){text.start + count, text.length - count};
}

size_t span_find(span text, char wanted) {
    size_t at = 0;
    while (at < text.length && text.start[at] != wanted)
        at++;
    return at;
}

static bool is_printable(uint32_t code) {
    static const uint32_t hidden[][2] = {{0x00, 0x1F},     {0x7F, 0x9F},     {0x061C, 0x061C},
                                         {0x200B, 0x200F}, {0x2028, 0x202E}, {0x2060, 0x206F},
                                         {0xFEFF, 0xFEFF}};
    for (size_t i = 0; i < sizeof hidden / sizeof *hidden; i++)
        if (code >= hidden[i][0] && code <= hidden[i][1])
            return false;
    return true;
}

character span_first_character(span text) {
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const character invalid = {REPLACEMENT_CHARACTER, 1, false};
    const unsigned char *bytes = (const unsigned char *)text.start;
    if (bytes[0] < 0x80)
        return (character){bytes[0], 1, is_printable(bytes[0])};
    size_t length = 2U + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8 || length > text.length)
        return invalid;
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0U) != 0x80)
            return invalid;
        code = code << 6U | (bytes[i] & 0x3FU);
    }
    if (code < least_code[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        return invalid;
    return (character){code, length, is_printable(code)};
}

/* Beside ASCII's, what pasting from a page or reading a saved file leaves: no-break spaces and
 * the byte-order mark. */
static bool is_space(uint32_t code) {
    return code == ' ' || (code >= '\t' && code <= '\r') || code == 0xA0 || code == 0x202F ||
           code == 0xFEFF;
}

span span_trim(span text) {
    span kept = {text.start, 0};
    while (text.length > 0) {
        character next = span_first_character(text);
        if (!is_space(next.code)) {
            if (kept.length == 0)
                kept.start = text.start;
            kept.length = (size_t)(text.start - kept.start) + next.length;
        }
        text = span_after(text, next.length);
    }
    return kept;
}

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool contains(span text, span part) {
    for (size_t at = 0; at + part.length <= text.length; at++) {
        size_t same = 0;
        while (same < part.length && lower(text.start[at + same]) == lower(part.start[same]))
            same++;
        if (same == part.length)
            return true;
    }
    return false;
}

bool span_is(span text, const char *word) {
    return text.length == strlen(word) && contains(text, span_of(word));
}

bool span_to_integer(span text, uint64_t most, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < text.length; i++)
        if (text.start[i] < '0' || text.start[i] > '9' ||
            __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text.start[i] - '0', value))
            return false;
    return text.length > 0 && *value <= most;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* The fewest letters added, dropped, changed or swapped with a neighbour that turn a into b. */
static size_t edit_distance(span a, span b) {
    size_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t changed = cost[i - 1][j - 1] + (lower(a.start[i - 1]) != lower(b.start[j - 1]));
            cost[i][j] = smaller(changed, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && lower(a.start[i - 1]) == lower(b.start[j - 2]) &&
                lower(a.start[i - 2]) == lower(b.start[j - 1]))
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a.length][b.length];
}

/* A third of the letters may be wrong; or one may hold the other, as "max_limit" holds "limit". */
static bool is_near(span a, span b, size_t distance) {
    if (3 * distance <= a.length || 3 * distance <= b.length)
        return true;
    return smaller(a.length, b.length) >= 3 && (contains(a, b) || contains(b, a));
}

const char *span_nearest(span text, const char *const *words) {
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (; *words != NULL; words++) {
        span word = span_of(*words);
        if (text.length > LONGEST_COMPARED || word.length > LONGEST_COMPARED)
            continue;
        size_t distance = edit_distance(text, word);
        if (distance < least && is_near(text, word, distance)) {
            nearest = *words;
            least = distance;
        }
    }
    return nearest;
}

sluice_status text_refuse_word(const char *what, span text, const char *const *words,
                               failure *why) {
    const char *nearest = span_nearest(text, words);
    if (nearest != NULL)
        return FAIL(why, SLUICE_INVALID_SETTING, "unknown %s %s; did you mean '%s'?", what,
                    span_quote(text).text, nearest);
    failure_set(why, SLUICE_INVALID_SETTING, "unknown %s %s; choose from", what,
                span_quote(text).text);
    for (size_t i = 0; words[i] != NULL; i++) {
        size_t used = strlen(why->message);
        (void)snprintf(why->message + used, sizeof why->message - used, "%s %s", i > 0 ? "," : "",
                       words[i]);
    }
    return SLUICE_INVALID_SETTING;
}

/* How one character is shown, and how many bytes of the text it took. */
typedef struct shown_character {
    char text[16];
    size_t taken;
} shown_character;

static shown_character show_first(span text) {
    character first = span_first_character(text);
    shown_character shown = {.taken = first.length};
    if (first.printable)
        memcpy(shown.text, text.start, first.length);
    else if (first.length == 1)
        (void)snprintf(shown.text, sizeof shown.text, "\\x%02x", (unsigned char)text.start[0]);
    else
        (void)snprintf(shown.text, sizeof shown.text, "\\u%04x", first.code);
    return shown;
}

static size_t shown_length(span text) {
    size_t length = 0;
    while (text.length > 0) {
        shown_character shown = show_first(text);
        length += strlen(shown.text);
        text = span_after(text, shown.taken);
    }
    return length;
}

quoted_text span_quote(span text) {
    quoted_text quoted = {"'"};
    char *end = quoted.text + 1;
    size_t total = shown_length(text);
    bool elided = false;
    for (size_t at = 0; text.length > 0;) {
        shown_character shown = show_first(text);
        size_t length = strlen(shown.text);
        if (total <= 2 * (size_t)QUOTED_PER_END || at + length <= QUOTED_PER_END ||
            total - at <= QUOTED_PER_END) {
            end = stpcpy(end, shown.text);
        } else if (!elided) {
            end = stpcpy(end, "...");
            elided = true;
        }
        at += length;
        text = span_after(text, shown.taken);
    }
    *end = '\'';
    return quoted;
}

quoted_text text_quote(const char *text) {
    return span_quote(span_of(text));
}

escaped_name text_escape(const char *name) {
    escaped_name escaped = {""};
    char *end = escaped.text;
    for (span rest = {name, strnlen(name, sizeof escaped.text / 4)}; rest.length > 0;) {
        character next = span_first_character(rest);
        if (next.code == '\\')
            *end++ = '\\';
        for (size_t i = 0; i < next.length; i++) {
            if (next.printable)
                *end++ = rest.start[i];
            else
                end += snprintf(end, sizeof "\\xff", "\\x%02x", (unsigned char)rest.start[i]);
        }
        rest = span_after(rest, next.length);
    }
    return escaped;
}
