/* The launcher: it prepares the environment, and then becomes the program. */
#include "run.h"

#include "base/settings_table.h"
#include "options.h"
#include "own_files.h"
#include "preload/variables.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As a shell reports them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

#define PRELOAD_LIBRARY "libsluice_preload.so"

typedef enum list_end { AT_FRONT, AT_BACK } list_end;

static sluice_status set_variable(const char *name, const char *value, failure *why) {
    return setenv(name, value, 1) == 0 ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}

static bool is_in_list(const char *list, const char *item, char separator) {
    for (span rest = span_of(list); rest.length > 0;) {
        size_t length = span_find(rest, separator);
        if (length == strlen(item) && memcmp(rest.start, item, length) == 0)
            return true;
        rest = span_after(rest, min_u64(length + 1, rest.length));
    }
    return false;
}

/* The user's items stay, and a launcher inside a launcher adds nothing. */
static sluice_status add_to_list(const char *name, const char *item, char separator, list_end end,
                                 failure *why) {
    const char *list = variable_text(name);
    if (!list)
        return set_variable(name, item, why);
    if (is_in_list(list, item, separator))
        return SLUICE_OK;
    char *joined = NULL;
    if (asprintf(&joined, "%s%c%s", end == AT_FRONT ? item : list, separator,
                 end == AT_FRONT ? list : item) < 0)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = set_variable(name, joined, why);
    free(joined);
    return status;
}

/* Last in the list, so that the user's own wrappers still see every call. The loader splits that
 * list at spaces too, so a library in a folder with one is found by its name. */
static sluice_status preload(path library, failure *why) {
    char *slash = strrchr(library.text, '/');
    bool has_space = strchr(library.text, ' ');
    if (strchr(library.text, ':') ||
        (has_space && (!slash || strchr(slash, ' ') || strchr(library.text, ';'))))
        return FAIL(why, SLUICE_UNSUPPORTED,
                    "the loader cannot preload %s; move it to a path with no colon or space",
                    text_quote(library.text).text);
    if (!has_space)
        return add_to_list("LD_PRELOAD", library.text, ':', AT_BACK, why);
    *slash = '\0';
    TRY(add_to_list("LD_LIBRARY_PATH", library.text, ':', AT_BACK, why));
    return add_to_list("LD_PRELOAD", slash + 1, ':', AT_BACK, why);
}

/* The program asks for libcuda.so.1, and must get the driver that Sluice uses. */
static sluice_status offer_driver(const char *driver, failure *why) {
    path found;
    if (strcmp(driver, "libcuda.so.1") == 0)
        return SLUICE_OK;
    if (strcmp(driver, "sim") == 0) {
        TRY(find_own("sluice/sim", &found, why));
        return add_to_list("LD_LIBRARY_PATH", found.text, ':', AT_FRONT, why);
    }
    (void)snprintf(found.text, sizeof found.text, "%s", driver);
    return preload(found, why);
}

static sluice_status switch_framework(framework_id id, serve_choice serve, failure *why) {
    obstacle found;
    if (framework_obstacle(id, serve, &found)) {
        if (!launcher_said(frameworks[id].name))
            complain("run", "%s", found.message);
        return add_to_list(RUN_VARIABLE, frameworks[id].name, ',', AT_BACK, why);
    }
    switch_list switches;
    framework_switches(id, serve, &switches);
    for (size_t i = 0; i < switches.count; i++)
        TRY(set_variable(switches.items[i].name, switches.items[i].value, why));
    return SLUICE_OK;
}

/* The program and its children may change their working directory. */
static sluice_status make_trace_absolute(settings *values, failure *why) {
    path here;
    if (!getcwd(here.text, sizeof here.text))
        return FAIL(why, SLUICE_INVALID_SETTING, "cannot find the working directory: %m");
    char absolute[3 * PATH_MAX];
    char *end = absolute;
    for (const char *at = here.text; *at != '\0'; at++)
        end = *at == '%' ? stpcpy(end, "%%") : mempcpy(end, at, 1);
    (void)stpcpy(stpcpy(end, "/"), values->trace);
    return setting_assign(setting_find(span_of("trace")), values, span_of(absolute), why);
}

static sluice_status make_driver_absolute(settings *values, failure *why) {
    path found;
    if (!realpath(values->driver, found.text))
        return FAIL(why, SLUICE_INVALID_SETTING, "driver: cannot find %s: %m",
                    text_quote(values->driver).text);
    return setting_assign(setting_find(span_of("driver")), values, span_of(found.text), why);
}

static sluice_status check_trace_folder(const char *trace, failure *why) {
    path folder;
    (void)snprintf(folder.text, sizeof folder.text, "%.*s", (int)(strrchr(trace, '/') + 1 - trace),
                   trace);
    bool is_known_only_later = strchr(folder.text, '%') || strncmp(trace, "/dev/", 5) == 0;
    if (!is_known_only_later && access(folder.text, W_OK) != 0 && access(trace, W_OK) != 0)
        return FAIL(why, SLUICE_INVALID_SETTING, "trace: cannot write in %s: %m",
                    text_quote(folder.text).text);
    return SLUICE_OK;
}

static sluice_status export_settings(options *parsed, failure *why) {
    settings *values = &parsed->values;
    bool has_trace = values->trace[0] != '\0';
    bool has_driver_path = strchr(values->driver, '/');
    if (has_trace && values->trace[0] != '/')
        TRY(make_trace_absolute(values, why));
    if (has_trace)
        TRY(check_trace_folder(values->trace, why));
    if (has_driver_path)
        TRY(make_driver_absolute(values, why));
    if (!parsed->from_flags && !has_trace && !has_driver_path)
        return SLUICE_OK;
    char text[SETTINGS_MAX_TEXT + 1];
    TRY(settings_write(values, values->given, text, why));
    return set_variable("SLUICE", text, why);
}

static sluice_status prepare(options *parsed, bool has_summary, failure *why) {
    const settings *values = &parsed->values;
    path found;
    if (find_conflict(values, why) == CONFLICT_EVERYWHERE)
        return why->status;
    TRY(export_settings(parsed, why));
    TRY(find_own(PRELOAD_LIBRARY, &found, why));
    TRY(preload(found, why));
    /* AddressSanitizer refuses to come second, in case its malloc is replaced. Here it is not. */
    TRY(add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", ':', AT_FRONT, why));
    TRY(offer_driver(values->driver, why));
    if (find_own("sluice/startup", &found, why) == SLUICE_OK) /* built with the Python package */
        TRY(add_to_list("PYTHONPATH", found.text, ':', AT_FRONT, why));
    if (has_summary)
        TRY(add_to_list(RUN_VARIABLE, RUN_SUMMARY, ',', AT_BACK, why));
    for (framework_id id = 0; id < FRAMEWORK_COUNT; id++)
        TRY(switch_framework(id, values->serve, why));
    return SLUICE_OK;
}

int run_program_command(int argc, char **argv) {
    bool has_summary = false;
    const flag flags[] = {
        {.name = "summary",
         .meaning = "At exit, print what Sluice served and held, and what went around it.",
         .given = &has_summary},
        {0}};
    const command_syntax syntax = {
        .name = "run",
        .operand = "PROGRAM",
        .runs_operand = true,
        .summary = "Runs an unmodified program, and its child processes, on Sluice.\n"
                   "The exit status is the program's. With SLUICE=off it only runs the program.",
        .example = "sluice run --limit 50% -- node upscale.js",
        .flags = flags};
    options parsed;
    int exit_status = EXIT_SUCCESS;
    if (!options_parse(&syntax, argc, argv, &parsed, &exit_status))
        return exit_status;
    failure why;
    if (!settings_are_off() && prepare(&parsed, has_summary, &why) != SLUICE_OK) {
        complain("run", "%s", why.message);
        return EXIT_USAGE;
    }
    execvp(parsed.operand, parsed.program);
    int error = errno;
    complain("run", "cannot run %s: %s", text_quote(parsed.operand).text, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
