/* The file of a trace: choosing one that is nobody else's, and writing whole rows. */
#ifndef SLUICE_OBSERVE_TRACE_FILE_H
#define SLUICE_OBSERVE_TRACE_FILE_H

#include "base/failure.h"

#include <limits.h>

typedef struct trace_file {
    int descriptor;
    uint64_t length;
    bool has_other_name; /* the one asked for was taken */
    char path[PATH_MAX]; /* absolute */
} trace_file;

sluice_status trace_file_open(trace_file *self, const char *pattern, failure *why);

/* If it fails, the file ends with the last row that fitted. The thread must block SIGPIPE and
 * SIGXFSZ. */
sluice_status trace_file_write(trace_file *self, const char *rows, size_t length, failure *why);

sluice_status trace_file_close(trace_file *self, failure *why);

#endif
