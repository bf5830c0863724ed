#include "own_files.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sluice_status find_own(const char *name, path *found, failure *why) {
    path command;
    char *wanted = NULL;
    if (!realpath("/proc/self/exe", command.text))
        return FAIL(why, SLUICE_UNSUPPORTED, "cannot tell where Sluice is installed: %m");
    *strrchr(command.text, '/') = '\0';
    if (asprintf(&wanted, "%s/" BIN_TO_LIB "/%s", command.text, name) < 0)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = SLUICE_OK;
    if (!realpath(wanted, found->text))
        status = FAIL(why, SLUICE_UNSUPPORTED, "cannot find %s: %m", text_quote(wanted).text);
    free(wanted);
    return status;
}
