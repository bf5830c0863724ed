#include "doctor/command.h"

#include "doctor/checkup.h"
#include "options.h"
#include "replay/library.h"

#include <stdlib.h>

#define COMMAND "doctor"

static void try_machine(checkup *found) {
    const char *driver = found->values.driver;
    found->driver_failure.status = probe_driver(driver, &found->driver, &found->driver_failure);
    if (found->driver_failure.status != SLUICE_OK)
        return;
    for (size_t i = 0; i < BACKEND_COUNT; i++) {
        probe_backend(driver, found->driver.card_count, backend_names[i], &found->backends[i]);
        found->has_tested |= found->backends[i].on_card[0].status == SLUICE_OK;
    }
    if (found->has_tested)
        found->test_failure.status = probe_self_test(driver, &found->test, &found->test_failure);
}

static int examine(checkup *found, int argc, char **argv) {
    bool json = false;
    const flag flags[] = {{"json", NULL, "Print one JSON object.", NULL, &json}, {0}};
    const command_syntax syntax = {
        .name = COMMAND,
        .summary = "Checks the driver, each GPU, the back ends, the installed frameworks and the\n"
                   "environment, runs a one-second self-test, and gives a fix for each problem.\n"
                   "It exits with 1 if Sluice cannot run here.",
        .example = "sluice doctor --json",
        .flags = flags,
        .only_setting = "driver"};
    /* Here a bad $SLUICE is a finding, and no reason to stop. */
    failure *refusal = &found->settings_failure;
    refusal->status = settings_from_environment(&found->values, refusal);
    if (refusal->status != SLUICE_OK)
        unsetenv("SLUICE");
    options parsed;
    int exit_status = EXIT_SUCCESS;
    if (!options_parse(&syntax, argc, argv, &parsed, &exit_status))
        return exit_status;
    failure why;
    if (configure(&why, "%s", parsed.settings_text) != SLUICE_OK) {
        complain(COMMAND, "%s", why.message);
        return EXIT_USAGE;
    }
    found->values = parsed.values;
    find_installed(&found->installed);
    try_machine(found);
    diagnose(found);
    if (json)
        show_as_json(found);
    else
        show_as_text(found);
    return found->is_usable ? EXIT_SUCCESS : EXIT_NEGATIVE;
}

int doctor_command(int argc, char **argv) {
    static checkup found; /* too large for the stack */
    return examine(&found, argc, argv);
}
