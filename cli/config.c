#include "config.h"

#include "base/settings_table.h"
#include "json.h"
#include "options.h"
#include "preload/variables.h"

#include <stdlib.h>
#include <string.h>

/* A setting, or the cap on one framework. */
typedef struct line {
    char key[32];
    const char *source;
    setting_value value;
} line;

typedef struct listing {
    size_t count;
    line lines[SETTINGS_MAX_KEYS + FRAMEWORK_COUNT];
} listing;

static const char *source_of(const setting *row, const options *parsed) {
    if (parsed->from_flags & setting_bit(row))
        return "flag";
    return parsed->from_environment & setting_bit(row) ? "environment" : "default";
}

static void show_from(line *shown, const char *key, const settings *values, const char *source) {
    setting_show(setting_find(span_of(key)), values, &shown->value);
    shown->source = source;
}

static void replace(listing *list, const char *key, const settings *values, const char *source) {
    show_from(&list->lines[setting_find(span_of(key)) - settings_table], key, values, source);
}

/* Adds what the preload library will make of a framework's variables at its first allocation. */
static void add_wishes(listing *list, framework_id id, settings *values) {
    obstacle found;
    if (framework_obstacle(id, values->serve, &found)) {
        complain("config", "warning: %s", found.message);
        return;
    }
    wishes asked;
    failure why;
    if (variables_read(id, values, &asked, &why) != SLUICE_OK)
        complain("config", "warning: %s", why.message);
    if (asked.deterministic_source) {
        values->deterministic = true;
        replace(list, "deterministic", values, asked.deterministic_source);
    }
    if (asked.prealloc_source && amount_is_zero(values->prealloc)) {
        values->prealloc = asked.prealloc;
        replace(list, "prealloc", values, asked.prealloc_source);
    }
    if (asked.cap_source) {
        line *added = &list->lines[list->count++];
        (void)snprintf(added->key, sizeof added->key, "limit.%s", frameworks[id].name);
        /* It is an amount, as prealloc is. */
        show_from(added, "prealloc", &(settings){.prealloc = asked.cap}, asked.cap_source);
    }
}

static void list_settings(const options *parsed, listing *list) {
    list->count = 0;
    for (const setting *row = settings_table; row->key != NULL; row++) {
        line *added = &list->lines[list->count++];
        (void)snprintf(added->key, sizeof added->key, "%s", row->key);
        show_from(added, row->key, &parsed->values, source_of(row, parsed));
    }
    settings values = parsed->values;
    for (framework_id id = 0; id < FRAMEWORK_COUNT; id++)
        add_wishes(list, id, &values);
}

static void write_value(json_writer *json, const setting_value *value) {
    switch (value->kind) {
    case VALUE_TEXT:
        json_string(json, "value", value->text);
        break;
    case VALUE_NONE:
        json_null(json, "value");
        break;
    case VALUE_BYTES:
        json_integer(json, "value", value->number);
        break;
    case VALUE_BOOL:
        json_bool(json, "value", value->number != 0);
        break;
    }
}

static void print_json(const listing *list) {
    json_writer json = {.out = stdout};
    json_begin_object(&json, NULL);
    for (const line *each = list->lines; each < list->lines + list->count; each++) {
        json_begin_object(&json, each->key);
        write_value(&json, &each->value);
        json_string(&json, "source", each->source);
        json_end_object(&json);
    }
    json_end_object(&json);
}

static void print_table(const listing *list) {
    int key_width = 0;
    int source_width = (int)strlen("environment");
    for (const line *each = list->lines; each < list->lines + list->count; each++) {
        key_width = (int)max_u64((uint64_t)key_width, strlen(each->key));
        source_width = (int)max_u64((uint64_t)source_width, strlen(each->source));
    }
    printf("%-*s  %-*s  %s\n", key_width, "SETTING", source_width, "SOURCE", "VALUE");
    for (const line *each = list->lines; each < list->lines + list->count; each++)
        printf("%-*s  %-*s  %s\n", key_width, each->key, source_width, each->source,
               each->value.text);
}

int config_command(int argc, char **argv) {
    bool as_json = false;
    const flag flags[] = {
        {.name = "json", .meaning = "Print JSON, with sizes in bytes.", .given = &as_json}, {0}};
    const command_syntax syntax = {
        .name = "config",
        .summary = "Shows the settings in effect, and where each came from. It needs no GPU.",
        .example = "SLUICE=slack=0 sluice config --limit 20GiB",
        .flags = flags};
    options parsed;
    int exit_status = EXIT_SUCCESS;
    if (!options_parse(&syntax, argc, argv, &parsed, &exit_status))
        return exit_status;
    static listing list;
    list_settings(&parsed, &list);
    if (as_json)
        print_json(&list);
    else
        print_table(&list);
    failure why;
    if (find_conflict(&parsed.values, &why) != CONFLICT_NONE)
        complain("config", "warning: %s", why.message);
    return EXIT_SUCCESS;
}
