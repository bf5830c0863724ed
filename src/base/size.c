#include "base/size.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

/* Shares are read and written as whole parts, so that neither step rounds nor needs the locale. */
#define PARTS_IN_ALL UINT64_C(1000000000000)
#define PARTS_IN_PERCENT (PARTS_IN_ALL / 100)
/* A smaller share could come to no bytes at all on a small card. */
#define LEAST_PARTS (PARTS_IN_ALL / 1000000)

/* Leaves callers room to add sizes and round them up. */
#define LARGEST_SIZE (TIB << 20U)

#define REFUSE(why, number, format, ...)                                                           \
    FAIL(why, SLUICE_INVALID_SETTING, "%s " format, span_quote((number)->text).text, ##__VA_ARGS__)

typedef struct unit {
    const char *name;
    uint64_t factor; /* bytes, or nanoseconds */
} unit;

/* Largest first. */
static const unit units[] = {{"TiB", TIB}, {"TB", UINT64_C(1000000000000)},
                             {"GiB", GIB}, {"GB", 1000000000},
                             {"MiB", MIB}, {"MB", 1000000},
                             {"KiB", KIB}, {"KB", 1000},
                             {"B", 1}};

/* Read, but never written. */
static const unit other_units[] = {{"T", TIB},  {"Ti", TIB}, {"G", GIB}, {"Gi", GIB},
                                   {"M", MIB},  {"Mi", MIB}, {"K", KIB}, {"Ki", KIB},
                                   {"byte", 1}, {"bytes", 1}};

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define LONGEST_DURATION (10000 * HOUR)

/* Largest first, and then those that are read but never written. */
static const unit time_units[] = {{"h", HOUR},         {"min", MINUTE},     {"s", SECOND},
                                  {"ms", MILLISECOND}, {"us", MICROSECOND}, {"ns", 1},
                                  {"hour", HOUR},      {"hours", HOUR},     {"m", MINUTE},
                                  {"minute", MINUTE},  {"minutes", MINUTE}, {"sec", SECOND},
                                  {"second", SECOND},  {"seconds", SECOND}};

enum {
    UNIT_COUNT = sizeof units / sizeof *units,
    OTHER_UNIT_COUNT = sizeof other_units / sizeof *other_units,
    TIME_UNIT_COUNT = sizeof time_units / sizeof *time_units
};

/* "12.50 GiB" has the digits "12.50", the whole "12", the fraction "50" and the suffix "GiB". */
typedef struct decimal {
    span text, digits, whole, fraction, suffix;
} decimal;

static bool take_character(span *text, char wanted) {
    bool found = text->length > 0 && text->start[0] == wanted;
    *text = span_after(*text, found);
    return found;
}

static span take_digits(span *text) {
    size_t count = 0;
    while (count < text->length && text->start[count] >= '0' && text->start[count] <= '9')
        count++;
    span digits = span_before(*text, count);
    *text = span_after(*text, count);
    return digits;
}

static bool has_digit(span text) {
    for (; text.length > 0; text = span_after(text, 1))
        if (text.start[0] >= '0' && text.start[0] <= '9')
            return true;
    return false;
}

/* `example` says what was wanted, in case there is no number at all. */
static sluice_status read_decimal(span text, const char *example, decimal *number, failure *why) {
    span rest = span_trim(text);
    *number = (decimal){.text = rest};
    bool negative = !take_character(&rest, '+') && take_character(&rest, '-');
    const char *start = rest.start;
    number->whole = take_digits(&rest);
    if (take_character(&rest, '.'))
        number->fraction = take_digits(&rest);
    number->digits = (span){start, (size_t)(rest.start - start)};
    number->suffix = span_trim(rest);

    if (take_character(&rest, ',') && take_digits(&rest).length > 0)
        return REFUSE(why, number,
                      "is ambiguous: a comma may mark decimals or thousands; write a "
                      "point for decimals, and nothing for thousands");
    if (number->whole.length + number->fraction.length == 0)
        return REFUSE(why, number, "is not %s", example);
    if (negative)
        return REFUSE(why, number, "is negative; write %s", example);
    if (has_digit(number->suffix))
        return REFUSE(why, number, "is not one plain number and a unit; write %s", example);
    return SLUICE_OK;
}

static bool all_zeros(span digits) {
    for (size_t i = 0; i < digits.length; i++)
        if (digits.start[i] != '0')
            return false;
    return true;
}

static bool is_zero(const decimal *number) {
    return all_zeros(number->whole) && all_zeros(number->fraction);
}

static bool is_share(const decimal *number) {
    return span_is(number->suffix, "%") || (number->suffix.length == 0 && all_zeros(number->whole));
}

/* number * factor, rounded down; or, if that is over LARGEST_SIZE, some value that also is. */
static uint64_t scaled(const decimal *number, uint64_t factor) {
    uint64_t whole = 0;
    for (size_t i = 0; i < number->whole.length && whole <= LARGEST_SIZE; i++)
        whole = 10 * whole + (uint64_t)(number->whole.start[i] - '0') * factor;
    uint64_t fraction = 0;
    for (size_t i = number->fraction.length; i > 0; i--)
        fraction = (fraction + (uint64_t)(number->fraction.start[i - 1] - '0') * factor) / 10;
    return whole + fraction;
}

/* 0 if there is no such unit. */
static uint64_t unit_factor(span name, const unit *choices, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (span_is(name, choices[i].name))
            return choices[i].factor;
    return 0;
}

static uint64_t unit_bytes(span name) {
    return max_u64(unit_factor(name, units, UNIT_COUNT),
                   unit_factor(name, other_units, OTHER_UNIT_COUNT));
}

/* Units differ by one letter, so only the first letter tells which was meant. */
static sluice_status refuse_unit(const decimal *number, failure *why) {
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        const char initial[] = {units[i].name[0], '\0'};
        if (span_is(span_before(number->suffix, 1), initial))
            return REFUSE(why, number, "has an unknown unit; did you mean '%s'?", units[i].name);
    }
    return REFUSE(why, number, "has an unknown unit; use B, KiB, MiB, GiB, TiB, KB, MB, GB or TB");
}

/* Says what a bare number might have meant, offering only what would be accepted and plausible. */
static sluice_status refuse_bare(const decimal *number, bool size, bool share, failure *why) {
    uint64_t value = scaled(number, 1);
    const char *likely_unit = value <= 200 ? "GiB" : "MiB";
    if (value >= MIB)
        likely_unit = "B";
    int length = (int)min_u64(number->digits.length, 32);
    const char *digits = number->digits.start;
    if (share && scaled(number, PARTS_IN_ALL) == PARTS_IN_ALL)
        return REFUSE(why, number, "is ambiguous; write 100%% or 1%%%s",
                      size ? ", or a size such as 1GiB" : "");
    if (!size)
        return REFUSE(why, number, "is ambiguous; write a share such as %.*s%%",
                      value < 100 ? length : 3, value < 100 ? digits : "100");
    if (share && value < 100)
        return REFUSE(why, number, "is ambiguous; write %.*sGiB for a size, or %.*s%% for a share",
                      length, digits, length, digits);
    return REFUSE(why, number, "is ambiguous; add a unit, as in %.*s%s", length, digits,
                  likely_unit);
}

static sluice_status to_bytes(const decimal *number, uint64_t *bytes, failure *why) {
    uint64_t factor = unit_bytes(number->suffix);
    if (factor == 0)
        return refuse_unit(number, why);
    uint64_t value = scaled(number, factor);
    if (value > LARGEST_SIZE)
        return REFUSE(why, number, "is too large; the most is %s",
                      size_exact_text(LARGEST_SIZE).text);
    if (value == 0 && !is_zero(number))
        return REFUSE(why, number, "is less than one byte");
    *bytes = value;
    return SLUICE_OK;
}

static sluice_status to_share(const decimal *number, double *share, failure *why) {
    uint64_t parts = scaled(number, number->suffix.length > 0 ? PARTS_IN_PERCENT : PARTS_IN_ALL);
    if (parts > PARTS_IN_ALL)
        return REFUSE(why, number, "is over 100%%");
    if (parts < LEAST_PARTS && !is_zero(number))
        return REFUSE(why, number, "is too small; the least share is 0.0001%%");
    *share = (double)parts / (double)PARTS_IN_ALL;
    return SLUICE_OK;
}

sluice_status size_parse(span text, uint64_t *bytes, failure *why) {
    decimal number;
    TRY(read_decimal(text, "a size such as 512MiB", &number, why));
    if (span_is(number.suffix, "%"))
        return REFUSE(why, &number, "is a share; write a size such as 512MiB");
    if (number.suffix.length > 0)
        return to_bytes(&number, bytes, why);
    if (!is_zero(&number))
        return refuse_bare(&number, true, false, why);
    *bytes = 0;
    return SLUICE_OK;
}

sluice_status share_parse(span text, double *share, failure *why) {
    decimal number;
    TRY(read_decimal(text, "a share such as 5%", &number, why));
    if (is_share(&number))
        return to_share(&number, share, why);
    if (number.suffix.length == 0)
        return refuse_bare(&number, false, true, why);
    return REFUSE(why, &number, "is not a share such as 5%%");
}

sluice_status amount_parse(span text, amount *value, failure *why) {
    decimal number;
    amount result = {0};
    TRY(read_decimal(text, "a size such as 20GiB or a share such as 50%", &number, why));
    if (is_share(&number))
        TRY(to_share(&number, &result.share, why));
    else if (number.suffix.length > 0)
        TRY(to_bytes(&number, &result.bytes, why));
    else
        return refuse_bare(&number, true, true, why);
    *value = result;
    return SLUICE_OK;
}

sluice_status duration_parse(span text, uint64_t *nanoseconds, failure *why) {
    decimal number;
    TRY(read_decimal(text, "a duration such as 10s", &number, why));
    if (number.suffix.length == 0 && !is_zero(&number))
        return REFUSE(why, &number, "is ambiguous; add a unit, as in %.*ss",
                      (int)min_u64(number.digits.length, 32), number.digits.start);
    uint64_t factor =
        number.suffix.length > 0 ? unit_factor(number.suffix, time_units, TIME_UNIT_COUNT) : 1;
    if (factor == 0)
        return REFUSE(why, &number, "has an unknown unit; use ms, s, min or h");
    uint64_t value = scaled(&number, factor);
    if (value > LONGEST_DURATION)
        return REFUSE(why, &number, "is too long; the most is %s",
                      duration_text(LONGEST_DURATION).text);
    *nanoseconds = value;
    return SLUICE_OK;
}

short_text size_text(uint64_t bytes) {
    short_text result;
    if (bytes < KIB) {
        (void)snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
        return result;
    }
    const char *prefix = "KMGTPE";
    double hundredths = (double)bytes * 100 / 1024;
    for (; hundredths >= 102399.5; prefix++)
        hundredths /= 1024;
    unsigned rounded = ((unsigned)(2 * hundredths) + 1) / 2;
    (void)snprintf(result.text, sizeof result.text, "%u.%02u %ciB", rounded / 100, rounded % 100,
                   *prefix);
    return result;
}

/* In the first of `choices` that divides it. One of them has a factor of 1. */
static short_text exact_text(uint64_t value, const unit *choices) {
    short_text result = {"0"};
    while (value % choices->factor != 0)
        choices++;
    if (value > 0)
        (void)snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", value / choices->factor,
                       choices->name);
    return result;
}

short_text size_exact_text(uint64_t bytes) {
    return exact_text(bytes, units);
}

short_text duration_text(uint64_t nanoseconds) {
    return exact_text(nanoseconds, time_units);
}

short_text share_text(double share) {
    short_text result;
    uint64_t parts = ((uint64_t)(2 * share * (double)PARTS_IN_ALL) + 1) / 2;
    int length = snprintf(result.text, sizeof result.text, "%u.%010" PRIu64,
                          (unsigned)(parts / PARTS_IN_PERCENT), parts % PARTS_IN_PERCENT);
    while (result.text[length - 1] == '0')
        length--;
    if (result.text[length - 1] == '.')
        length--;
    result.text[length] = '%';
    result.text[length + 1] = '\0';
    return result;
}
