#include "doctor/pytorch.h"

#include "doctor/lines.h"
#include "own_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STARTUP "SLUICE_DOCTOR_STARTUP"

/* With the start-up folder on the path, as under the launcher, `_sluice` is this installation's
 * package. The working directory is taken off it, so that no file of the user's is imported. */
static const char ask_package[] =
    "PYTHONPATH=\"$" STARTUP "${PYTHONPATH:+:$PYTHONPATH}\" python3 -B -c 'import sys; "
    "sys.path[:] = filter(None, sys.path); from _sluice._torch import _route; _route.main()' "
    "</dev/null 2>/dev/null";

/* Empty at the end. */
static escaped_name read_detail(FILE *answer) {
    char line[PATH_MAX];
    return text_escape(read_line(answer, line) ? line : "");
}

/* False if it gave no verdict. A sitecustomize of the user's may print before it. */
static bool read_answer(FILE *answer, pytorch_route *found) {
    for (char verdict[PATH_MAX]; read_line(answer, verdict);) {
        if (strcmp(verdict, "no CUDA") == 0)
            return true;
        if (strcmp(verdict, "adapter") == 0) {
            found->words = read_detail(answer);
            return true;
        }
        if (strcmp(verdict, "no adapter") == 0) {
            found->lacks_adapter = true;
            found->cause = read_detail(answer);
            found->fix = read_detail(answer);
            return true;
        }
    }
    return false;
}

static bool ask(pytorch_route *found) {
    path startup;
    failure ignored;
    if (find_own("sluice/startup", &startup, &ignored) != SLUICE_OK ||
        setenv(STARTUP, startup.text, 1) != 0)
        return false;
    FILE *answer = popen(ask_package, "re"); /* NOLINT(cert-env33-c): the command is a constant */
    if (!answer)
        return false;
    bool has_verdict = read_answer(answer, found);
    pclose(answer);
    return has_verdict;
}

void find_pytorch_route(pytorch_route *found) {
    if (!ask(found))
        *found = (pytorch_route){.lacks_adapter = true,
                                 .cause = {"this Python cannot load Sluice's package"},
                                 .fix = {"use CPython 3.10 or later, and install Sluice's wheel"}};
    if (found->lacks_adapter)
        found->words = (escaped_name){"its cudaMallocAsync back end"};
}
