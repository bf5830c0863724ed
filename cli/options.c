#include "options.h"

#include "base/settings_table.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OWN_FLAGS = 30 }; /* that are offered as a fix */

typedef struct parser {
    const command_syntax *syntax;
    options *parsed;
    char **next, **end; /* the arguments not yet read */
} parser;

void complain(const char *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "sluice%s%s: ", command ? " " : "", command ? command : "");
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
}

static bool takes(const command_syntax *syntax, const setting *row) {
    return row != NULL &&
           (syntax->only_setting == NULL || strcmp(row->key, syntax->only_setting) == 0);
}

static void print_help(const command_syntax *syntax) {
    if (syntax->runs_operand)
        printf("Usage: sluice %s [FLAGS] [SETTINGS] -- %s [ARGUMENTS]\n", syntax->name,
               syntax->operand);
    else
        printf("Usage: sluice %s%s%s [FLAGS] [SETTINGS]\n", syntax->name,
               syntax->operand ? " " : "", syntax->operand ? syntax->operand : "");
    printf("\n%s\n\nFlags:\n", syntax->summary);
    for (const flag *own = syntax->flags; own->name != NULL; own++)
        printf("  --%s%s%s\n      %s\n", own->name, own->value_name ? " " : "",
               own->value_name ? own->value_name : "", own->meaning);
    puts("\nSettings, which override those in SLUICE=\"key=value,key=value\":");
    for (const setting *row = settings_table; row->key != NULL; row++)
        if (takes(syntax, row))
            printf("  --%s %s: %s (default %s)\n      %s\n", row->key,
                   setting_is_switch(row) ? "[VALUE]" : "VALUE", row->values, row->default_text,
                   row->meaning);
    if (syntax->only_setting == NULL)
        puts("\nA size has a unit, as in 512MiB or 1.5GB. A share is written 50% or 0.5.");
    printf("\nExample:\n  %s\n", syntax->example);
}

static bool asks_for_help(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return true;
    return false;
}

/* The next argument, unless it is another flag. "-5" is a value, to be refused as one. */
static const char *take_value(parser *state) {
    if (state->next == state->end || strncmp(*state->next, "--", 2) == 0)
        return NULL;
    return *state->next++;
}

/* `value` is what followed "=", or NULL. */
static sluice_status read_own_flag(parser *state, const flag *own, const char *value,
                                   failure *why) {
    if (own->value_name != NULL) {
        *own->value = value ? value : take_value(state);
        if (*own->value == NULL)
            return FAIL(why, SLUICE_INVALID_ARGUMENT, "--%s needs a value: --%s %s", own->name,
                        own->name, own->value_name);
    } else if (value != NULL) {
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "--%s takes no value", own->name);
    }
    if (own->given != NULL)
        *own->given = true;
    return SLUICE_OK;
}

/* A switch alone means true. The next argument is its value if it reads as one, or if the command
 * has no use for it as an operand. */
static const char *take_switch_value(parser *state, const setting *row) {
    if (state->next == state->end || (*state->next)[0] == '-')
        return "true";
    settings scratch = state->parsed->values;
    failure ignored;
    bool wants_operand = state->syntax->operand != NULL && state->parsed->operand == NULL;
    if (wants_operand &&
        setting_assign(row, &scratch, span_of(*state->next), &ignored) != SLUICE_OK)
        return "true";
    return *state->next++;
}

static sluice_status read_setting(parser *state, const setting *row, const char *value,
                                  failure *why) {
    if (value == NULL)
        value = setting_is_switch(row) ? take_switch_value(state, row) : take_value(state);
    failure cause;
    if (setting_assign(row, &state->parsed->values, span_of(value ? value : ""), &cause) !=
        SLUICE_OK)
        return FAIL(why, cause.status, "--%s: %s", row->key, cause.message);
    return SLUICE_OK;
}

static sluice_status refuse_flag(const parser *state, span typed, span name, failure *why) {
    const char *names[MAX_OWN_FLAGS + SETTINGS_MAX_KEYS + 2] = {"help"};
    size_t count = 1;
    for (const flag *own = state->syntax->flags; own->name && count <= MAX_OWN_FLAGS; own++)
        names[count++] = own->name;
    for (const setting *row = settings_table; row->key != NULL; row++)
        if (takes(state->syntax, row))
            names[count++] = row->key;
    const char *nearest = span_nearest(name, names);
    if (nearest != NULL)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "unknown flag %s; did you mean '--%s'?",
                    span_quote(typed).text, nearest);
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "unknown flag %s; see 'sluice %s --help'",
                span_quote(typed).text, state->syntax->name);
}

static sluice_status read_flag(parser *state, const char *argument, failure *why) {
    const char *equals = strchr(argument, '=');
    const char *value = equals ? equals + 1 : NULL;
    span typed = {argument, strcspn(argument, "=")};
    if (argument[1] != '-')
        return refuse_flag(state, typed, span_after(typed, 1), why);
    span name = span_trim(span_after(typed, 2));
    for (const flag *own = state->syntax->flags; own->name != NULL; own++)
        if (span_is(name, own->name))
            return read_own_flag(state, own, value, why);
    const setting *row = setting_find(name);
    return takes(state->syntax, row) ? read_setting(state, row, value, why)
                                     : refuse_flag(state, typed, name, why);
}

static sluice_status read_operand(parser *state, const char *argument, failure *why) {
    const command_syntax *syntax = state->syntax;
    const setting *row = setting_find((span){argument, strcspn(argument, "=")});
    bool is_setting_for_program = syntax->runs_operand && row != NULL && strchr(argument, '=');
    if (syntax->operand != NULL && state->parsed->operand == NULL && !is_setting_for_program) {
        state->parsed->operand = argument;
        if (syntax->runs_operand) {
            state->parsed->program = state->next - 1;
            state->next = state->end;
        }
        return SLUICE_OK;
    }
    if (takes(state->syntax, row))
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "unexpected argument %s; did you mean '--%s'?",
                    text_quote(argument).text, row->key);
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "unexpected argument %s; see 'sluice %s --help'",
                text_quote(argument).text, state->syntax->name);
}

static sluice_status read_arguments(parser *state, failure *why) {
    options *parsed = state->parsed;
    TRY(settings_from_environment(&parsed->values, why));
    parsed->from_environment = parsed->values.given;
    parsed->values.given = 0;
    bool flags_ended = false;
    while (state->next != state->end) {
        const char *argument = *state->next++;
        if (flags_ended || argument[0] != '-' || argument[1] == '\0')
            TRY(read_operand(state, argument, why));
        else if (strcmp(argument, "--") == 0)
            flags_ended = true;
        else
            TRY(read_flag(state, argument, why));
    }
    if (state->syntax->operand != NULL && parsed->operand == NULL)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s is missing; for example: %s",
                    state->syntax->operand, state->syntax->example);
    TRY(settings_write(&parsed->values, parsed->values.given, parsed->settings_text, why));
    parsed->from_flags = parsed->values.given;
    parsed->values.given |= parsed->from_environment;
    return SLUICE_OK;
}

bool options_parse(const command_syntax *syntax, int argc, char **argv, options *parsed,
                   int *exit_status) {
    memset(parsed, 0, sizeof *parsed);
    *exit_status = EXIT_SUCCESS;
    parser state = {syntax, parsed, argv + 1, argv + argc};
    failure why;
    sluice_status status = read_arguments(&state, &why);
    if (asks_for_help(parsed->program ? (int)(parsed->program - argv) : argc, argv)) {
        print_help(syntax);
        return false;
    }
    if (status == SLUICE_OK)
        return true;
    complain(syntax->name, "%s", why.message);
    *exit_status = EXIT_USAGE;
    return false;
}

/* A size and a share cannot be compared without the card. */
static bool is_above(amount a, amount b) {
    return (b.bytes > 0 && a.bytes > b.bytes) || (b.share > 0 && a.share > b.share);
}

conflict find_conflict(const settings *values, failure *why) {
    int unlimited = 0;
    int overfilled = 0;
    for (int device = 0; device < SETTINGS_MAX_DEVICES; device++) {
        unlimited +=
            values->policy == POLICY_FIXED && amount_is_zero(settings_limit(values, device));
        overfilled += is_above(values->prealloc, settings_limit(values, device));
    }
    if (unlimited + overfilled == 0)
        return CONFLICT_NONE;
    bool is_everywhere = unlimited + overfilled == SETTINGS_MAX_DEVICES;
    const char *where =
        unlimited > 0 ? " on a device that has none" : " on a device with that limit";
    failure_set(why, SLUICE_INVALID_SETTING, "%s, so the first allocation will fail%s",
                unlimited > 0 ? "policy=fixed needs a limit" : "prealloc is above the limit",
                is_everywhere ? "" : where);
    return is_everywhere ? CONFLICT_EVERYWHERE : CONFLICT_SOMEWHERE;
}
