#include "config.h"

#include "base/settings_table.h"
#include "json.h"
#include "options.h"

#include <stdlib.h>
#include <string.h>

static const char *source_of(const setting *row, const options *parsed) {
    if (parsed->from_flags & setting_bit(row))
        return "flag";
    return parsed->from_environment & setting_bit(row) ? "environment" : "default";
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

static void print_json(const options *parsed) {
    json_writer json = {.out = stdout};
    json_begin_object(&json, NULL);
    for (const setting *row = settings_table; row->key != NULL; row++) {
        setting_value value;
        setting_show(row, &parsed->values, &value);
        json_begin_object(&json, row->key);
        write_value(&json, &value);
        json_string(&json, "source", source_of(row, parsed));
        json_end_object(&json);
    }
    json_end_object(&json);
}

static void print_table(const options *parsed) {
    int key_width = 0;
    for (const setting *row = settings_table; row->key != NULL; row++)
        key_width = (int)max_u64((uint64_t)key_width, strlen(row->key));
    printf("%-*s  %-11s  %s\n", key_width, "SETTING", "SOURCE", "VALUE");
    for (const setting *row = settings_table; row->key != NULL; row++) {
        setting_value value;
        setting_show(row, &parsed->values, &value);
        printf("%-*s  %-11s  %s\n", key_width, row->key, source_of(row, parsed), value.text);
    }
}

/* A size and a share cannot be compared without the card. */
static bool is_above(amount a, amount b) {
    return (b.bytes > 0 && a.bytes > b.bytes) || (b.share > 0 && a.share > b.share);
}

/* Settings may come in any order, so the library refuses these only at a device's first use. */
static void warn_of_conflicts(const settings *values) {
    int unlimited = 0;
    int overfilled = 0;
    for (int device = 0; device < SETTINGS_MAX_DEVICES; device++) {
        unlimited += amount_is_zero(settings_limit(values, device));
        overfilled += is_above(values->prealloc, settings_limit(values, device));
    }
    if (values->policy == POLICY_FIXED && unlimited > 0)
        complain("config",
                 "warning: policy=fixed needs a limit, so the first allocation will fail%s",
                 unlimited < SETTINGS_MAX_DEVICES ? " on a device that has none" : "");
    if (overfilled > 0)
        complain("config",
                 "warning: prealloc is above the limit, so the first allocation will fail%s",
                 overfilled < SETTINGS_MAX_DEVICES ? " on a device with that limit" : "");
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
    if (as_json)
        print_json(&parsed);
    else
        print_table(&parsed);
    warn_of_conflicts(&parsed.values);
    return EXIT_SUCCESS;
}
