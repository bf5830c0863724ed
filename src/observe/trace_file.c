#include "observe/trace_file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_NAMES_TRIED = 100000, NAME_IS_TAKEN = -2 };

/* As torchrun, Open MPI, MPICH and Slurm give it. */
static uint64_t rank_of_process(void) {
    static const char *const variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    uint64_t rank = 0;
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        if (value && span_to_integer(span_of(value), INT_MAX, &rank))
            return rank;
    }
    return 0;
}

static sluice_status refuse_long_path(const char *path, failure *why) {
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "the trace's path %s is longer than %d bytes",
                text_quote(path).text, PATH_MAX - 1);
}

/* The path is made absolute, since the program may change its directory before it asks for it. */
static sluice_status expand(const char *pattern, char *path, failure *why) {
    size_t length = 0;
    if (*pattern != '/' && getcwd(path, PATH_MAX - 1)) {
        length = strlen(path);
        path[length] = '/';
        length += length > 1;
    }
    for (const char *from = pattern; *from && length < PATH_MAX; from++) {
        bool is_code = from[0] == '%' && from[1] && strchr("pr%", from[1]);
        from += is_code;
        if (is_code && *from != '%')
            length += (size_t)snprintf(path + length, PATH_MAX - length, "%d",
                                       *from == 'p' ? getpid() : (int)rank_of_process());
        else
            path[length++] = *from;
    }
    if (length >= PATH_MAX)
        return refuse_long_path(pattern, why);
    path[length] = '\0';
    return SLUICE_OK;
}

/* An empty file is free, as one from mktemp is. Its lock settles who gets it; where the file system
 * has no locks, only its maker does. */
static bool is_ours(int descriptor, bool is_new) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode))
        return true;
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        return is_new && errno != EWOULDBLOCK;
    return fstat(descriptor, &status) == 0 && status.st_size == 0;
}

/* Gives a descriptor, NAME_IS_TAKEN, or -1 and errno. A pipe with no reader fails, and does not
 * wait. */
static int claim(const char *path) {
    int flags = O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    int descriptor = open(path, flags | O_CREAT | O_EXCL, 0666);
    bool is_new = descriptor >= 0;
    if (!is_new && errno == EEXIST) {
        descriptor = open(path, flags);
        if (descriptor < 0 && errno == EACCES)
            return NAME_IS_TAKEN;
    }
    if (descriptor < 0)
        return -1;
    if (is_ours(descriptor, is_new) && fcntl(descriptor, F_SETFL, 0) == 0)
        return descriptor;
    close(descriptor);
    return NAME_IS_TAKEN;
}

/* trace.csv becomes trace.4242.csv, then trace.4242-2.csv, and so on. */
static bool write_other_name(char *path, const char *wanted, int attempt) {
    const char *slash = strrchr(wanted, '/');
    const char *name = slash ? slash + 1 : wanted;
    const char *dot = strrchr(name, '.');
    const char *ending = dot && dot != name ? dot : name + strlen(name);
    char count[16] = "";
    if (attempt > 1)
        (void)snprintf(count, sizeof count, "-%d", attempt);
    return snprintf(path, PATH_MAX, "%.*s.%d%s%s", (int)(ending - wanted), wanted, getpid(), count,
                    ending) < PATH_MAX;
}

sluice_status trace_file_open(trace_file *self, const char *pattern, failure *why) {
    char wanted[PATH_MAX];
    TRY(expand(pattern, wanted, why));
    *self = (trace_file){.descriptor = claim(wanted)};
    memcpy(self->path, wanted, strlen(wanted) + 1);
    for (int attempt = 1; self->descriptor == NAME_IS_TAKEN && attempt <= MOST_NAMES_TRIED;
         attempt++) {
        if (!write_other_name(self->path, wanted, attempt))
            return refuse_long_path(wanted, why);
        self->has_other_name = true;
        self->descriptor = claim(self->path);
    }
    if (self->descriptor >= 0)
        return SLUICE_OK;
    int error = self->descriptor == NAME_IS_TAKEN ? EEXIST : errno;
    return FAIL(why, SLUICE_FILE_ERROR, "cannot open the trace %s: %s", text_quote(self->path).text,
                strerror(error));
}

static sluice_status fail_to_write(const trace_file *self, int error, failure *why) {
    return FAIL(why, SLUICE_FILE_ERROR, "the trace %s ends early, as it cannot be written: %s",
                text_quote(self->path).text, strerror(error));
}

sluice_status trace_file_write(trace_file *self, const char *rows, size_t length, failure *why) {
    size_t done = 0;
    while (done < length) {
        ssize_t count = write(self->descriptor, rows + done, length - done);
        if (count <= 0 && errno != EINTR)
            break;
        done += count > 0 ? (size_t)count : 0;
    }
    int error = errno;
    const char *last_newline = memrchr(rows, '\n', done);
    self->length += last_newline ? (size_t)(last_newline - rows) + 1 : 0;
    if (done == length)
        return SLUICE_OK;
    (void)!ftruncate(self->descriptor, (off_t)self->length);
    return fail_to_write(self, error, why);
}

/* A network file system may report a full disk only now. */
sluice_status trace_file_close(trace_file *self, failure *why) {
    int descriptor = self->descriptor;
    self->descriptor = -1;
    return close(descriptor) == 0 ? SLUICE_OK : fail_to_write(self, errno, why);
}
