#include "replay/numbers.h"

#include <string.h>

#define NOT_WHOLE "is not a whole number of bytes"
#define TOO_LARGE "does not fit in 64 bits"
#define LOST_DIGITS                                                                                \
    "has lost digits to scientific notation; use the original log, or import the column as text"
#define AMBIGUOUS "is ambiguous: the last three zeros may be decimals; save it with no separators"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_decimal_mark(char c) {
    return c == '.' || c == ',';
}

static size_t leading_digits(span text) {
    size_t count = 0;
    while (count < text.length && is_digit(text.start[count]))
        count++;
    return count;
}

static bool skip_prefix(span *text, const char *prefix) {
    size_t length = strlen(prefix);
    if (text->length < length || !span_is(span_before(*text, length), prefix))
        return false;
    *text = span_after(*text, length);
    return true;
}

/* The length of an ending such as ".00" or ",0", or 0 if there is none. */
static size_t zero_fraction_length(span text) {
    size_t at = text.length;
    while (at > 0 && text.start[at - 1] == '0')
        at--;
    bool found = at > 1 && at < text.length && is_decimal_mark(text.start[at - 1]);
    return found ? text.length - at + 1 : 0;
}

/* Returns false on overflow. */
static bool append_digits(span digits, uint64_t *value) {
    for (size_t i = 0; i < digits.length; i++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digits.start[i] - '0', value))
            return false;
    }
    return true;
}

static span take_digits(span *text) {
    span digits = span_before(*text, leading_digits(*text));
    *text = span_after(*text, digits.length);
    return digits;
}

typedef struct scientific {
    span whole;
    span fraction;
    uint64_t exponent;
} scientific;

static bool split_scientific(span text, scientific *number) {
    *number = (scientific){.whole = take_digits(&text)};
    if (skip_prefix(&text, ".") || skip_prefix(&text, ","))
        number->fraction = take_digits(&text);
    if (number->whole.length == 0 || !skip_prefix(&text, "e"))
        return false;
    skip_prefix(&text, "+");
    span exponent = take_digits(&text);
    return exponent.length > 0 && text.length == 0 && append_digits(exponent, &number->exponent);
}

/* It is exact only if every digit down to the units is written out. */
static const char *read_scientific(scientific number, uint64_t *value) {
    if (number.exponent > number.fraction.length)
        return LOST_DIGITS;
    for (size_t i = number.exponent; i < number.fraction.length; i++) {
        if (number.fraction.start[i] != '0')
            return NOT_WHOLE;
    }
    bool fits = append_digits(number.whole, value) &&
                append_digits(span_before(number.fraction, number.exponent), value);
    return fits ? NULL : TOO_LARGE;
}

/* The thousands separator that `text` starts with, or NULL. */
static const char *separator_at(span text) {
    static const char *const separators[] = {",", ".", " ", "'", "_", "\u00A0", "\u202F", "\u2019"};
    for (size_t i = 0; i < sizeof separators / sizeof *separators; i++) {
        if (skip_prefix(&text, separators[i]))
            return separators[i];
    }
    return NULL;
}

/* The separator after the first group of digits, if that group can start a grouped number. */
static const char *first_separator(span text) {
    size_t digits = leading_digits(text);
    bool starts_groups = digits >= 1 && digits <= 3 && text.start[0] != '0';
    return starts_groups ? separator_at(span_after(text, digits)) : NULL;
}

/* Groups before the last may have two digits, as in India. */
static const char *read_grouped(span text, uint64_t *value) {
    const char *separator = first_separator(text);
    span group = take_digits(&text);
    if (group.length == 0)
        return NOT_WHOLE;
    while (append_digits(group, value)) {
        if (text.length == 0)
            return NULL;
        if (!separator || !skip_prefix(&text, separator))
            return NOT_WHOLE;
        group = take_digits(&text);
        if (group.length != 3 && (group.length != 2 || text.length == 0))
            return NOT_WHOLE;
    }
    return TOO_LARGE;
}

const char *read_byte_count(span text, char *thousands, uint64_t *value) {
    *value = 0;
    if (text.length > 0 && leading_digits(text) == text.length)
        return append_digits(text, value) ? NULL : TOO_LARGE;

    scientific number;
    if (split_scientific(text, &number))
        return read_scientific(number, value);

    span whole = span_before(text, text.length - zero_fraction_length(text));
    const char *separator = first_separator(text);
    bool zeros_may_be_a_group =
        separator && text.length - whole.length == 4 && text.start[whole.length] == separator[0];
    bool is_grouped = separator && leading_digits(whole) < whole.length;
    if (is_grouped)
        *thousands = separator[0];
    if (zeros_may_be_a_group && *thousands != separator[0])
        return AMBIGUOUS;
    return read_grouped(zeros_may_be_a_group ? text : whole, value);
}

static int hex_digit(char c) {
    if (is_digit(c))
        return c - '0';
    int lower = c | ('a' - 'A');
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static const char *read_hexadecimal(span text, uint64_t *value) {
    if (text.length > 2 && text.start[0] == '0' && (text.start[1] == 'x' || text.start[1] == 'X'))
        text = span_after(text, 2);
    for (size_t i = 0; i < text.length; i++) {
        int digit = hex_digit(text.start[i]);
        if (digit < 0)
            return "is not hexadecimal";
        if (*value >> 60 != 0)
            return TOO_LARGE;
        *value = *value << 4 | (uint64_t)digit;
    }
    return NULL;
}

const char *read_address(span text, uint64_t *value) {
    *value = 0;
    if (text.length == 0)
        return "is empty";
    /* A spreadsheet takes "0" for a number, and may give it decimals. */
    const char *problem =
        read_hexadecimal(span_before(text, text.length - zero_fraction_length(text)), value);
    if (!problem || span_is(text, "(nil)"))
        return NULL;
    scientific number;
    return split_scientific(text, &number) ? LOST_DIGITS : problem;
}

/* Takes decimal digits, and the one character after them. */
static bool take_field(span *text, uint64_t most, uint64_t *value) {
    size_t length = 0;
    while (length < text->length && text->start[length] >= '0' && text->start[length] <= '9')
        length++;
    bool is_number = span_to_integer(span_before(*text, length), most, value);
    *text = span_after(*text, length + (length < text->length));
    return is_number;
}

bool read_clock(span text, uint64_t *microseconds) {
    const size_t colon = span_find(text, ':');
    uint64_t hours = 0;
    uint64_t minutes = 0;
    uint64_t seconds = 0;
    if (colon + 3 >= text.length || text.start[colon + 3] != ':' ||
        !take_field(&text, UINT32_MAX, &hours) || !take_field(&text, 59, &minutes) ||
        !take_field(&text, 60, &seconds))
        return false;
    *microseconds = (hours * 60 + minutes) * 60 + seconds;
    for (size_t i = 0; i < 6; i++) {
        unsigned digit = i < text.length ? (unsigned)(text.start[i] - '0') : 0;
        if (digit > 9)
            return false;
        *microseconds = *microseconds * 10 + digit;
    }
    return true;
}
