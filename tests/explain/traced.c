#include "traced.h"

#include "replay/trace.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[4096];
static pid_t folders_maker;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    if (getpid() == folders_maker)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void enter_scratch_folder(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/sluice-trace-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(folder) && chdir(folder) == 0, "cannot make %s", folder);
    folders_maker = getpid();
    CHECK_EQ(atexit(remove_folder), 0);
}

const char *text_of(const char *path) {
    static char *text;
    static size_t capacity;
    FILE *file = fopen(path, "r");
    CHECK(file, "there is no %s", path);
    ssize_t length = getdelim(&text, &capacity, '\0', file);
    fclose(file);
    return length > 0 ? text : "";
}

static uint64_t number_before(const char **at, int base, char separator) {
    char *end = NULL;
    CHECK(**at >= '0' && **at <= '9', "no number at '%.40s'", *at);
    CHECK(base == 10 || strncmp(*at, "0x", 2) == 0, "no 0x at '%.40s'", *at);
    uint64_t value = strtoull(*at, &end, base);
    CHECK(*end == separator, "no '%c' at '%.40s'", separator, end);
    *at = end + 1;
    return value;
}

static void text_before(const char **at, char separator, char *to, size_t capacity) {
    const char *end = strchr(*at, separator);
    CHECK(end, "the row is cut short: '%.40s'", *at);
    snprintf(to, capacity, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
}

static row next_row(const char **at) {
    row each;
    each.thread = number_before(at, 10, ',');
    const char *time = *at;
    uint64_t minutes = 60 * number_before(at, 10, ':');
    minutes += number_before(at, 10, ':');
    each.microseconds = 1000000 * (60 * minutes + number_before(at, 10, '.'));
    each.microseconds += number_before(at, 10, ',');
    CHECK_EQ(*at - time, strlen("00:00:00.000000,"));
    text_before(at, ',', each.action, sizeof each.action);
    CHECK(!strcmp(each.action, "allocate") || !strcmp(each.action, "free") ||
              !strcmp(each.action, "allocate failure"),
          "RMM knows no action '%s'", each.action);
    each.pointer = number_before(at, 16, ',');
    each.size = number_before(at, 10, ',');
    each.stream = number_before(at, 16, ',');
    each.device = number_before(at, 10, ',');
    text_before(at, '\n', each.rest, sizeof each.rest);
    return each;
}

size_t read_rows(const char *path, void (*visit)(const row *each, void *user), void *user) {
    static const char header[] =
        "Thread,Time,Action,Pointer,Size,Stream,Device,Tag,RecordedStreams\n";
    const char *at = text_of(path);
    CHECK(strncmp(at, header, strlen(header)) == 0, "the header is '%.80s'", at);
    size_t count = 0;
    uint64_t time = 0;
    for (at += strlen(header); *at; count++) {
        row each = next_row(&at);
        CHECK_LE(time, each.microseconds);
        time = each.microseconds;
        if (visit)
            visit(&each, user);
    }
    return count;
}

typedef struct search {
    size_t rows_to_skip;
    row found;
} search;

static void keep_if_wanted(const row *each, void *user) {
    search *wanted = user;
    if (wanted->rows_to_skip-- == 0)
        wanted->found = *each;
}

row row_at(const char *path, size_t index) {
    search wanted = {.rows_to_skip = index};
    CHECK_LE(index + 1, read_rows(path, keep_if_wanted, &wanted));
    return wanted.found;
}

replayed read_for_replay(const char *path) {
    trace read;
    failure why;
    CHECK(trace_read(&read, path, &why) == SLUICE_OK, "%s", why.message);
    CHECK_EQ(read.unknown_frees, 0);
    replayed result = {read.event_count, read.peak_in_use, read.live_at_end,
                       read.failed_allocations};
    trace_destroy(&read);
    return result;
}
