/* Where a trace goes, and what becomes of it when things go wrong. */
#include "traced.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ONCE .card = CARD, .backends = VMM, .streams = UNATTACHED

static void make_pairs(size_t count) {
    for (size_t i = 0; i < count; i++) {
        void *ptr = NULL;
        CHECK_OK(sluice_alloc(&ptr, KIB, 0, NULL));
        CHECK_OK(sluice_free(ptr, NULL));
    }
}

static const char *name_of_trace(void) {
    static char path[PATH_MAX];
    CHECK_OK(sluice_flush_trace(path, sizeof path));
    CHECK(*path == '/', "'%s' is not absolute", path);
    return strrchr(path, '/') + 1;
}

static void check_name(const char *pattern, const char *before_id, const char *after_id) {
    char expected[128];
    snprintf(expected, sizeof expected, "%s%d%s", before_id, getpid(), after_id);
    CHECK_OK(sluice_start_trace(pattern));
    CHECK(strcmp(name_of_trace(), expected) == 0, "it is %s, not %s", name_of_trace(), expected);
    CHECK_OK(sluice_stop_trace());
}

TEST(a_path_may_hold_the_process_id_and_the_rank, ONCE, .bare = true) {
    enter_scratch_folder();
    setenv("RANK", "../3", 1);
    setenv("OMPI_COMM_WORLD_RANK", "7", 1);
    check_name("%r-%p-%%p-%s%", "7-", "-%p-%s%");
    CHECK_EQ(sim()->sluice_sim_calls(NULL), 0);
}

static char last_warning[1024];
static sem_t warned;

static void keep_warning(sluice_log_level level, const char *message, void *user) {
    (void)level, (void)user;
    snprintf(last_warning, sizeof last_warning, "%s", message);
    CHECK_LE(stats_now().in_use, CARD); /* no lock is held */
    sem_post(&warned);
}

static void keep_warnings(void) {
    CHECK_EQ(sem_init(&warned, 0, 0), 0);
    CHECK_OK(sluice_set_log_callback(keep_warning, NULL));
}

TEST(an_earlier_trace_is_never_overwritten, ONCE) {
    enter_scratch_folder();
    keep_warnings();
    CHECK_EQ(close(creat("t.csv", 0600)), 0); /* an empty file is free */
    CHECK_OK(sluice_start_trace("t.csv"));
    make_pairs(3);
    CHECK_OK(sluice_stop_trace());
    CHECK(!*last_warning, "%s", last_warning);
    check_name("t.csv", "t.", ".csv");
    CHECK_SAYS(last_warning, "because 't.csv' is taken");
    check_name("t.csv", "t.", "-2.csv");
    CHECK_EQ(read_rows("t.csv", NULL, NULL), 6);
}

TEST(misuse_is_refused_and_loses_nothing, ONCE) {
    enter_scratch_folder();
    char path[2 * PATH_MAX] = "stale";
    CHECK_OK(sluice_stop_trace());
    CHECK_OK(sluice_flush_trace(path, sizeof path));
    CHECK(!*path, "no trace is on, but its path is %s", path);
    CHECK_FAILS(sluice_start_trace(NULL), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_start_trace(""), SLUICE_INVALID_ARGUMENT, "empty");
    CHECK_FAILS(sluice_start_trace(memset(path, 'a', PATH_MAX)), SLUICE_INVALID_ARGUMENT, "longer");
    CHECK_FAILS(sluice_start_trace("missing/t.csv"), SLUICE_FILE_ERROR, "no such file");
    CHECK_FAILS(sluice_start_trace("."), SLUICE_FILE_ERROR, "is a directory");
    CHECK_FAILS(sluice_start_trace("/dev/full"), SLUICE_FILE_ERROR, "no space left");
    CHECK_OK(sluice_start_trace("t.csv"));
    make_pairs(1);
    CHECK_FAILS(sluice_start_trace("u.csv"), SLUICE_INVALID_STATE, "t.csv' is on");
    CHECK_FAILS(sluice_flush_trace(path, 3), SLUICE_INVALID_ARGUMENT, "bytes, not 3");
    make_pairs(1);
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(read_rows("t.csv", NULL, NULL), 4);
}

static void trace_by_setting(void *pairs) {
    CHECK_OK(sluice_configure("trace=t.csv,log=off"));
    make_pairs(*(size_t *)pairs);
}

TEST(ranks_that_inherit_one_path_get_a_whole_file_each, ONCE, .bare = true) {
    enum { RANKS = 4 };
    enter_scratch_folder();
    for (size_t rank = 0; rank < RANKS; rank++) {
        size_t pairs = 1U << rank;
        if (fork() == 0)
            _exit(!passes_in_child(trace_by_setting, &pairs));
    }
    for (int status = 0, rank = 0; rank < RANKS; rank++)
        CHECK(wait(&status) > 0 && status == 0, "a rank failed");
    glob_t files;
    CHECK_EQ(glob("t*.csv", 0, NULL, &files), 0);
    CHECK_EQ(files.gl_pathc, RANKS);
    size_t seen = 0;
    for (size_t i = 0; i < files.gl_pathc; i++)
        seen |= read_rows(files.gl_pathv[i], NULL, NULL) / 2;
    CHECK_EQ(seen, (1U << RANKS) - 1);
    globfree(&files);
}

TEST(a_setting_that_cannot_be_followed_is_logged, ONCE, .settings = "trace=missing/t.csv") {
    enter_scratch_folder();
    keep_warnings();
    make_pairs(1);
    CHECK_SAYS(last_warning, "the trace setting has no effect: cannot open the trace");
}

TEST(a_forked_child_leaves_the_trace_alone, ONCE) {
    enter_scratch_folder();
    CHECK_OK(sluice_start_trace("t.csv"));
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, KIB, 0, NULL));
    pid_t child = fork();
    if (child == 0) {
        char path[PATH_MAX];
        CHECK_OK(sluice_free(ptr, NULL));
        CHECK_OK(sluice_flush_trace(path, sizeof path));
        CHECK_OK(sluice_stop_trace());
        _exit(*path != '\0');
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    CHECK_OK(sluice_free(ptr, NULL));
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(read_rows("t.csv", NULL, NULL), 2);
}

static void trace_until_killed(void *unused) {
    (void)unused;
    CHECK_OK(sluice_start_trace("t.csv"));
    make_pairs(100);
    while (strlen(text_of("t.csv")) < 200 * strlen("1,00:00:00.000000,free,0x1,1024,0x0,0,,\n"))
        usleep(1000); /* rows reach the file with no further call */
    CHECK_OK(sluice_flush_trace(NULL, 0));
    make_pairs(100);
    raise(SIGKILL);
}

TEST(a_killed_process_loses_only_the_tail, ONCE, .bare = true) {
    enter_scratch_folder();
    CHECK(!passes_in_child(trace_until_killed, NULL), "the child lived");
    CHECK_LE(200, read_for_replay("t.csv").events);
}

static void check_that_the_program_goes_on(const char *words) {
    make_pairs(200);
    sem_wait(&warned);
    CHECK_SAYS(last_warning, words);
    make_pairs(200);
    CHECK_FAILS(sluice_flush_trace(NULL, 0), SLUICE_FILE_ERROR, words);
    CHECK_FAILS(sluice_stop_trace(), SLUICE_FILE_ERROR, words);
    CHECK_OK(sluice_stop_trace());
}

TEST(a_full_disk_loses_only_the_tail, ONCE) {
    enter_scratch_folder();
    keep_warnings();
    struct rlimit before;
    CHECK_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10001, before.rlim_max}), 0);
    CHECK_OK(sluice_start_trace("t.csv"));
    check_that_the_program_goes_on("ends early, as it cannot be written: File too large");
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
    CHECK_LE(9900, strlen(text_of("t.csv")));
    CHECK_EQ(read_rows("t.csv", NULL, NULL), read_for_replay("t.csv").events);

    CHECK_OK(sluice_start_trace("next.csv"));
    make_pairs(1);
    CHECK_OK(sluice_stop_trace());
    CHECK_EQ(read_rows("next.csv", NULL, NULL), 2);
}

TEST(a_closed_pipe_does_not_kill_the_program, ONCE) {
    enter_scratch_folder();
    keep_warnings();
    CHECK_EQ(mkfifo("pipe", 0600), 0);
    CHECK_FAILS(sluice_start_trace("pipe"), SLUICE_FILE_ERROR, "cannot open");
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    CHECK_OK(sluice_start_trace("pipe"));
    char start[7] = "";
    CHECK(read(reader, start, 6) == 6 && strcmp(start, "Thread") == 0, "it begins '%s'", start);
    close(reader);
    check_that_the_program_goes_on("Broken pipe");
}
