/* From what was found, the problems and their fixes. */
#include "doctor/checkup.h"

#include "base/settings_table.h"
#include "options.h"
#include "preload/variables.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Results of cuInit that Sluice itself need not tell apart. */
enum { STUB_LIBRARY = 34, SYSTEM_NOT_READY = 802, DRIVER_MISMATCH = 803, COMPAT_UNSUPPORTED = 804 };

enum { FIRST_VERSION_WITH_VMM = 10020 };

__attribute__((format(printf, 3, 4))) static void add(checkup *found, const char *fix,
                                                      const char *format, ...) {
    problem *added = &found->problems[found->problem_count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(added->what, sizeof added->what, format, arguments);
    va_end(arguments);
    snprintf(added->fix, sizeof added->fix, "%s", fix);
}

static const char *fix_for_driver(const checkup *found) {
    if (!found->driver.is_loaded && strcmp(found->values.driver, "libcuda.so.1") != 0)
        return "correct the setting `driver`, or leave it out";
    if (!found->driver.is_loaded)
        return "install NVIDIA's driver, or start the container with --gpus all; `sluice replay` "
               "and `sluice report` work without one";
    switch ((int)found->driver.start) {
    case STUB_LIBRARY:
        return "take the CUDA toolkit's stubs folder out of LD_LIBRARY_PATH";
    case SYSTEM_NOT_READY:
        return "start the service nvidia-fabricmanager";
    case DRIVER_MISMATCH:
    case COMPAT_UNSUPPORTED:
        return "libcuda and the kernel's module differ in version: take any cuda/compat folder out "
               "of LD_LIBRARY_PATH, or reboot if the driver was upgraded";
    default:
        return getenv("CUDA_VISIBLE_DEVICES")
                   ? "unset CUDA_VISIBLE_DEVICES, or make it name a GPU that `nvidia-smi -L` lists"
                   : "check that `nvidia-smi` lists a GPU, and that this user may open "
                     "/dev/nvidia*";
    }
}

static void diagnose_card(checkup *found, int card) {
    const failure *vmm = &found->backends[0].on_card[card];
    const failure *plain = &found->backends[1].on_card[card];
    const backend_choice chosen = found->values.backend;
    if (vmm->status != SLUICE_OK && plain->status != SLUICE_OK) {
        add(found,
            "see with `nvidia-smi` whether other processes have filled or locked it, and end "
            "them or hide it with CUDA_VISIBLE_DEVICES",
            "GPU %d cannot be used: %s", card, plain->message);
    } else if ((chosen == BACKEND_VMM && vmm->status != SLUICE_OK) ||
               (chosen == BACKEND_PLAIN && plain->status != SLUICE_OK)) {
        add(found, "leave the setting `backend` out", "the chosen back end fails on GPU %d: %s",
            card, (chosen == BACKEND_VMM ? vmm : plain)->message);
        found->is_usable = false;
    } else if (vmm->status != SLUICE_OK) {
        add(found,
            found->driver.version < FIRST_VERSION_WITH_VMM
                ? "upgrade to a driver for CUDA 10.2 or later"
                : "on a vGPU, ask for unified memory to be enabled; until then set a limit, which "
                  "Sluice then takes in one piece",
            "Sluice cannot move pages on GPU %d, so memory can fragment: %s", card, vmm->message);
    }
}

static void diagnose_machine(checkup *found) {
    if (found->driver_failure.status != SLUICE_OK) {
        add(found, fix_for_driver(found), "%s: %s",
            found->driver.is_loaded ? "there is no GPU to use" : "there is no CUDA driver",
            found->driver_failure.message);
        return;
    }
    for (int card = 0; card < found->driver.card_count; card++)
        diagnose_card(found, card);
    if (found->test_failure.status == SLUICE_OUT_OF_MEMORY)
        add(found, "free 256 MiB of GPU 0, and run the doctor again", "the self-test failed: %s",
            found->test_failure.message);
    else if (found->test_failure.status != SLUICE_OK)
        add(found,
            "look for GPU faults with `nvidia-smi -q`; if there are none, report this output as a "
            "bug in Sluice",
            "the self-test failed: %s", found->test_failure.message);
}

static void diagnose_settings(checkup *found) {
    if (found->settings_failure.status != SLUICE_OK) {
        add(found, "correct or unset SLUICE", "every allocation would fail: %s",
            found->settings_failure.message);
        found->is_usable = false;
    } else if (settings_are_off()) {
        add(found, "unset SLUICE", "SLUICE=off makes `sluice run` and sluice.install() do nothing");
    }
    failure why;
    const conflict extent = find_conflict(&found->values, &why);
    if (extent != CONFLICT_NONE)
        add(found, "set a limit in SLUICE that is at least prealloc", "%s", why.message);
    if (extent == CONFLICT_EVERYWHERE)
        found->is_usable = false;
}

/* An obstacle's message is its effect and, after the last semicolon, its fix. */
static void diagnose_variables(checkup *found) {
    for (framework_id id = 0; id < FRAMEWORK_COUNT; id++) {
        obstacle cause;
        if (!framework_obstacle(id, found->values.serve, &cause))
            continue;
        const char *end = strrchr(cause.message, ';');
        add(found, end + 2, "%.*s", (int)(end - cause.message), cause.message);
    }
}

/* Frameworks share some variables, whose faults are told once. */
static void diagnose_values(checkup *found) {
    failure last = {0};
    for (framework_id id = 0; id < FRAMEWORK_COUNT; id++) {
        wishes asked;
        failure why;
        if (variables_read(id, &found->values, &asked, &why) == SLUICE_OK ||
            strcmp(why.message, last.message) == 0)
            continue;
        add(found, "correct or unset it", "%s", why.message);
        last = why;
    }
}

static void diagnose_pytorch(checkup *found) {
    const pytorch_route *route = &found->installed.pytorch;
    obstacle cause;
    if (route->lacks_adapter && !framework_obstacle(FRAMEWORK_PYTORCH, found->values.serve, &cause))
        add(found, route->fix.text,
            "PyTorch will have no adapter, as %s; it then lacks snapshots, MemPool, "
            "reduce-overhead and tensors between processes",
            route->cause.text);
}

void diagnose(checkup *found) {
    found->is_usable = found->has_tested && found->test_failure.status == SLUICE_OK;
    diagnose_machine(found);
    diagnose_settings(found);
    diagnose_variables(found);
    diagnose_values(found);
    diagnose_pytorch(found);
}
