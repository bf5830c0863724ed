/* Every setting, and how each kind of value is read and shown. */
#include "base/settings_table.h"

#include <stdio.h>
#include <string.h>

static void show_text(const char *text, setting_value *value) {
    (void)snprintf(value->text, sizeof value->text, "%s", text);
}

/* Finds the place of `text` in `words`, which ends with NULL. */
static sluice_status parse_word(span text, const char *const *words, int *place, failure *why) {
    for (int i = 0; words[i] != NULL; i++) {
        if (span_is(text, words[i])) {
            *place = i;
            return SLUICE_OK;
        }
    }
    return text_refuse_word("value", text, words, why);
}

/* For a value that is a number or else `word`: a slip in the word is not a bad number. */
static sluice_status check_not_slip(span text, const char *word, failure *why) {
    const char *const words[] = {word, NULL};
    bool numeric = text.start[0] >= '0' && text.start[0] <= '9';
    if (!numeric && span_nearest(text, words) != NULL)
        return text_refuse_word("value", text, words, why);
    return SLUICE_OK;
}

static sluice_status parse_size(span text, void *field, failure *why) {
    return size_parse(text, field, why);
}

static void show_size(const void *field, setting_value *value) {
    value->kind = VALUE_BYTES;
    value->number = *(const uint64_t *)field;
    show_text(size_exact_text(value->number).text, value);
}

static sluice_status parse_limit(span text, void *field, failure *why) {
    amount limit = {0};
    if (!span_is(text, "none")) {
        TRY(check_not_slip(text, "none", why));
        TRY(amount_parse(text, &limit, why));
        if (limit.bytes == 0 && limit.share == 0)
            return FAIL(why, SLUICE_INVALID_SETTING,
                        "%s would refuse every allocation; for no limit, write none",
                        span_quote(text).text);
    }
    *(amount *)field = limit;
    return SLUICE_OK;
}

static void show_limit(const void *field, setting_value *value) {
    const amount *limit = field;
    if (limit->bytes > 0) {
        show_size(&limit->bytes, value);
    } else if (limit->share > 0) {
        show_text(share_text(limit->share).text, value);
    } else {
        value->kind = VALUE_NONE;
        show_text("none", value);
    }
}

static sluice_status parse_slack(span text, void *field, failure *why) {
    if (span_is(text, "auto")) {
        *(double *)field = SLACK_AUTO;
        return SLUICE_OK;
    }
    TRY(check_not_slip(text, "auto", why));
    return share_parse(text, field, why);
}

static void show_slack(const void *field, setting_value *value) {
    double slack = *(const double *)field;
    show_text(slack < 0 ? "auto" : share_text(slack).text, value);
}

static sluice_status parse_switch(span text, void *field, failure *why) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int place = 0;
    TRY(parse_word(text, words, &place, why));
    *(bool *)field = place % 2 == 1;
    return SLUICE_OK;
}

static void show_switch(const void *field, setting_value *value) {
    value->kind = VALUE_BOOL;
    value->number = *(const bool *)field;
    show_text(value->number ? "true" : "false", value);
}

static const char *const backend_words[] = {
    [BACKEND_AUTO] = "auto", [BACKEND_VMM] = "vmm", [BACKEND_PLAIN] = "plain", NULL};

static sluice_status parse_backend(span text, void *field, failure *why) {
    int place = 0;
    TRY(parse_word(text, backend_words, &place, why));
    *(backend_choice *)field = (backend_choice)place;
    return SLUICE_OK;
}

static void show_backend(const void *field, setting_value *value) {
    show_text(backend_words[*(const backend_choice *)field], value);
}

static const char *const log_words[] = {"off",
                                        [SLUICE_LOG_ERROR] = "error",
                                        [SLUICE_LOG_WARN] = "warn",
                                        [SLUICE_LOG_INFO] = "info",
                                        [SLUICE_LOG_DEBUG] = "debug",
                                        NULL};

static sluice_status parse_log(span text, void *field, failure *why) {
    return parse_word(text, log_words, field, why);
}

static void show_log(const void *field, setting_value *value) {
    show_text(log_words[*(const int *)field], value);
}

/* A path is shown as it is, in messages and in quotes, so it must be fit for both. */
static sluice_status parse_path(span text, void *field, failure *why) {
    if (text.length >= PATH_MAX)
        return FAIL(why, SLUICE_INVALID_SETTING, "a path may have %d bytes, and this one has %zu",
                    PATH_MAX - 1, text.length);
    for (span rest = text; rest.length > 0;) {
        character next = span_first_character(rest);
        if (!next.printable || next.code == '"')
            return FAIL(why, SLUICE_INVALID_SETTING, "the path %s may not hold %s",
                        span_quote(text).text, span_quote(span_before(rest, next.length)).text);
        rest = span_after(rest, next.length);
    }
    (void)snprintf(field, PATH_MAX, "%.*s", (int)text.length, text.start);
    return SLUICE_OK;
}

static sluice_status parse_driver(span text, void *field, failure *why) {
    static const char *const words[] = {"libcuda.so.1", "sim", NULL};
    if (span_is(text, "sim"))
        return parse_path(span_of("sim"), field, why);
    bool names_library =
        span_find(text, '/') < text.length || memmem(text.start, text.length, ".so", 3) != NULL;
    return names_library ? parse_path(text, field, why)
                         : text_refuse_word("value", text, words, why);
}

static void show_driver(const void *field, setting_value *value) {
    show_text(field, value);
}

#define FIELD(name, kind) offsetof(settings, name), parse_##kind, show_##kind
#define FIXED true
#define LIVE false

const setting settings_table[] = {
    {"limit", "none, a size or a share", "none",
     "The most memory held on each device; a share is of the card's total.", LIVE,
     FIELD(limit, limit)},
    {"slack", "auto or a share", "auto",
     "How far held may pass the peak in use, to save moving pages; 0 is tightest.", LIVE,
     FIELD(slack, slack)},
    {"headroom", "a size", "256MiB",
     "While the card has less than this free, cache nothing and take no slack.", LIVE,
     FIELD(headroom, size)},
    {"backend", "auto, vmm or plain", "auto",
     "vmm moves free pages to where they are needed; plain cannot, but runs anywhere.", FIXED,
     FIELD(backend, backend)},
    {"deterministic", "true or false", "false", "Placement never depends on timing.", FIXED,
     FIELD(deterministic, switch)},
    {"log", "off, error, warn, info or debug", "warn",
     "How much goes to standard error, or to the log callback.", LIVE, FIELD(log, log)},
    {"driver", "a library's name or path, or sim", "libcuda.so.1",
     "The CUDA driver to load; sim is the simulated card.", FIXED, FIELD(driver, driver)},
    {0}};

_Static_assert(sizeof settings_table / sizeof *settings_table <= SETTINGS_MAX_KEYS + 1,
               "each key needs a bit in settings.given");

bool setting_is_switch(const setting *row) {
    return row->parse == parse_switch;
}
