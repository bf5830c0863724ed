/* Reads "key=value,key=value" as people write it. The keys are in settings_table.c. */
#include "base/settings.h"
#include "base/settings_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Puts "place: " before the message of a failure. */
static sluice_status failed_in(const char *place, failure *why) {
    const failure inner = *why;
    return FAIL(why, inner.status, "%s: %s", place, inner.message);
}

static bool is_quote(char letter) {
    return letter == '"' || letter == '\'';
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static bool is_quoted(span text) {
    return text.length >= 2 && is_quote(text.start[0]) &&
           span_find(span_after(text, 1), text.start[0]) == text.length - 2;
}

/* Dockerfiles and env files pass on the quotes that a shell would have removed. */
static span unwrap(span text) {
    text = span_trim(text);
    while (is_quoted(text))
        text = span_trim((span){text.start + 1, text.length - 2});
    return text;
}

const setting *setting_find(span key) {
    for (const setting *row = settings_table; row->key != NULL; row++)
        if (span_is(key, row->key))
            return row;
    return NULL;
}

sluice_status setting_assign(const setting *row, settings *values, span text, failure *why) {
    text = unwrap(text);
    if (text.length == 0)
        return FAIL(why, SLUICE_INVALID_SETTING, "the value is missing; write %s", row->values);
    if (is_quote(text.start[0]) || is_quote(text.start[text.length - 1]))
        return FAIL(why, SLUICE_INVALID_SETTING, "%s has a stray quote", span_quote(text).text);
    TRY(row->parse(text, (char *)values + row->offset, why));
    values->given |= setting_bit(row);
    return SLUICE_OK;
}

void setting_show(const setting *row, const settings *values, setting_value *value) {
    value->kind = VALUE_TEXT;
    value->number = 0;
    row->show((const char *)values + row->offset, value);
}

static sluice_status refuse_key(span key, failure *why) {
    const char *keys[SETTINGS_MAX_KEYS + 1] = {NULL};
    for (size_t i = 0; settings_table[i].key != NULL; i++)
        keys[i] = settings_table[i].key;
    return text_refuse_word("setting", key, keys, why);
}

/* An item with no "=": a key alone, a key and a value with something else between, or neither. */
static sluice_status refuse_item(span item, failure *why) {
    size_t colon = span_find(item, ':');
    span key = span_trim(span_before(item, min_u64(colon, span_find(item, ' '))));
    const setting *row = setting_find(key);
    if (row != NULL)
        return FAIL(why, SLUICE_INVALID_SETTING, "%s has no '='; write %s= and then %s",
                    span_quote(item).text, row->key, row->values);
    if (span_is(item, "off"))
        return FAIL(why, SLUICE_INVALID_SETTING, "'off' cannot stand beside other settings");
    if (is_digit(item.start[0]))
        return FAIL(why, SLUICE_INVALID_SETTING,
                    "%s has no key; write key=value, as in limit=20GiB", span_quote(item).text);
    return refuse_key(key, why);
}

static sluice_status apply_item(settings *values, span item, failure *why) {
    size_t equals = span_find(item, '=');
    if (equals == item.length)
        return refuse_item(item, why);
    span key = unwrap(span_before(item, equals));
    span value = span_trim(span_after(item, equals + 1));
    const setting *row = setting_find(key);
    if (row == NULL && key.length > 0 && is_quote(key.start[0]))
        return FAIL(why, SLUICE_INVALID_SETTING, "%s has a stray quote", span_quote(item).text);
    if (row == NULL)
        return refuse_key(key, why);
    if (!is_quoted(value) && span_find(value, '=') < value.length)
        return FAIL(why, SLUICE_INVALID_SETTING,
                    "%s has a second '='; put a comma between settings, or quotes around a value",
                    span_quote(item).text);
    return setting_assign(row, values, value, why) == SLUICE_OK ? SLUICE_OK
                                                                : failed_in(row->key, why);
}

/* A comma between digits stays in its value, to be refused there as the decimal comma it is. */
static bool is_separator(span text, size_t at) {
    if (text.start[at] != ',')
        return text.start[at] == '\n';
    return at == 0 || at + 1 == text.length || !is_digit(text.start[at - 1]) ||
           !is_digit(text.start[at + 1]);
}

/* Up to the first separator outside quotes. A quote opens only before a key or a value, so that an
 * apostrophe in a path is just that. */
static size_t item_length(span text) {
    size_t part_start = 0;
    bool may_open = true;
    size_t at = 0;
    for (; at < text.length && !is_separator(text, at); at++) {
        if (text.start[at] == '=') {
            part_start = at + 1;
            may_open = true;
        } else if (may_open && is_quote(text.start[at])) {
            may_open = false;
            span rest = span_after(text, at + 1);
            if (span_trim(span_after(span_before(text, at), part_start)).length > 0)
                continue;
            size_t closing = span_find(rest, text.start[at]);
            if (closing < rest.length)
                at += closing + 1;
        }
    }
    return at;
}

sluice_status settings_apply(settings *values, const char *text, failure *why) {
    span rest = {text, strnlen(text, SETTINGS_MAX_TEXT + 1)};
    if (rest.length > SETTINGS_MAX_TEXT)
        return FAIL(why, SLUICE_INVALID_SETTING, "the settings are longer than %d bytes",
                    SETTINGS_MAX_TEXT);
    rest = unwrap(rest);
    if (span_is(rest, "off"))
        return SLUICE_OK;
    settings next = *values;
    while (rest.length > 0) {
        size_t length = item_length(rest);
        span item = unwrap(span_before(rest, length));
        if (item.length > 0)
            TRY(apply_item(&next, item, why));
        rest = span_after(rest, min_u64(length + 1, rest.length));
    }
    *values = next;
    return SLUICE_OK;
}

sluice_status settings_from_environment(settings *values, failure *why) {
    memset(values, 0, sizeof *values);
    for (const setting *row = settings_table; row->key != NULL; row++)
        TRY(setting_assign(row, values, span_of(row->default_text), why));
    values->given = 0;
    /* `driver` names code to load, so a set-user-ID program must not take it from its caller. */
    const char *text = secure_getenv("SLUICE");
    if (text != NULL && settings_apply(values, text, why) != SLUICE_OK)
        return failed_in("$SLUICE", why);
    return SLUICE_OK;
}

bool settings_are_off(void) {
    const char *text = secure_getenv("SLUICE");
    return text != NULL && span_is(unwrap(span_of(text)), "off");
}

/* Each value is quoted, so that a comma in a path cannot start another setting. */
sluice_status settings_write(const settings *values, uint32_t keys,
                             char text[SETTINGS_MAX_TEXT + 1], failure *why) {
    size_t used = 0;
    text[0] = '\0';
    for (const setting *row = settings_table; row->key != NULL; row++) {
        if ((keys & setting_bit(row)) == 0)
            continue;
        setting_value value;
        setting_show(row, values, &value);
        used += (size_t)snprintf(text + used, SETTINGS_MAX_TEXT + 1 - used, "%s%s=\"%s\"",
                                 used > 0 ? "," : "", row->key, value.text);
        if (used > SETTINGS_MAX_TEXT)
            return FAIL(why, SLUICE_INVALID_SETTING, "the settings are longer than %d bytes",
                        SETTINGS_MAX_TEXT);
    }
    return SLUICE_OK;
}

amount settings_limit(const settings *values, int device) {
    return device >= 0 && device < SETTINGS_MAX_DEVICES ? values->limit.of_device[device]
                                                        : values->limit.common;
}

sluice_status settings_check_change(const settings *now, const settings *next, failure *why) {
    for (const setting *row = settings_table; row->key != NULL; row++) {
        setting_value before;
        setting_value after;
        setting_show(row, now, &before);
        setting_show(row, next, &after);
        if (row->fixed && strcmp(before.text, after.text) != 0)
            return FAIL(why, SLUICE_INVALID_SETTING,
                        "%s: cannot change from %s to %s once a device is in use; set it before "
                        "the first allocation",
                        row->key, text_quote(before.text).text, text_quote(after.text).text);
    }
    return SLUICE_OK;
}
