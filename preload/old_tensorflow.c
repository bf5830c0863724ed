#include "old_tensorflow.h"

#include "base/settings_table.h"
#include "libraries.h"
#include "messages.h"
#include "real.h"
#include "variables.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char growth[] = "TF_FORCE_GPU_ALLOW_GROWTH";
static atomic_bool is_present, has_set_growth;

bool old_tensorflow_is_present(void) {
    return atomic_load(&is_present);
}

void old_tensorflow_stop_growing(void) {
    if (atomic_exchange(&has_set_growth, false))
        (void)unsetenv(growth);
}

/* The library that calls the driver is not the one that tells the version. */
static const char *tensorflow_version(void) {
    const char *(*version)(void) = loaded_symbol("", "TF_Version");
    library_list loaded;
    (void)libraries_list(&loaded);
    for (size_t i = 0; i < loaded.count && !version; i++)
        if (framework_of_library(loaded.items[i].dlpi_name) == FRAMEWORK_TENSORFLOW)
            version = loaded_symbol(loaded.items[i].dlpi_name, "TF_Version");
    free(loaded.items);
    return version ? version() : NULL;
}

/* TensorFlow reads the variable just after it has asked how much memory is free, and a script may
 * set it until then. A child process inherits the new value, which is why that counts as a request
 * for Sluice too. */
void old_tensorflow_adapt(void) {
    static const char variable[] = "TF_GPU_ALLOCATOR";
    const char *chosen = variable_text(variable);
    obstacle ignored;
    bool is_wanted = chosen || atomic_load(&is_present);
    if (!is_wanted || settings_are_off() || launcher_said(frameworks[FRAMEWORK_TENSORFLOW].name) ||
        framework_obstacle(FRAMEWORK_TENSORFLOW, SERVE_ALL, &ignored)) {
        old_tensorflow_stop_growing(); /* the script may have turned it away since */
        return;
    }
    const char *version = tensorflow_version();
    if (!version || strverscmp(version, "2.7") >= 0)
        return;
    /* 2.6 crashes with either choice, so it keeps its own allocator, which grows by cuMemAlloc. */
    if (strverscmp(version, "2.6") >= 0)
        (void)unsetenv(variable);
    else if (!chosen || strcmp(chosen, "cuda_malloc") != 0)
        (void)setenv(variable, "cuda_malloc", 1);
    if (!variable_text(growth))
        has_set_growth = setenv(growth, "true", 1) == 0;
    if (!atomic_exchange(&is_present, true))
        say(SLUICE_LOG_INFO,
            "TensorFlow %s cannot use cuda_malloc_async, so its cuMemAlloc is served",
            text_quote(version).text);
}
