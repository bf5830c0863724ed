/* The sluice program: finds the command and runs it. */
#include "base/text.h"
#include "config.h"
#include "doctor/command.h"
#include "monitor/monitor.h"
#include "options.h"
#include "replay/replay.h"
#include "report/command.h"
#include "run/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct command {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv);
} command;

static const command commands[] = {
    {"run", "Run an unmodified program on Sluice.", run_program_command},
    {"replay", "Run an allocation trace through Sluice, on the GPU or a simulated card.",
     replay_command},
    {"report", "Draw a trace as one HTML file.", report_command},
    {"top", "List the processes that use Sluice, by card and tag.", top_command},
    {"trim", "Make a running process give its free pages back.", trim_command},
    {"limit", "Change a running process's limit.", limit_command},
    {"doctor", "Check the driver, the GPUs and the frameworks, and say what to fix.",
     doctor_command},
    {"config", "Show the settings in effect, and where each came from.", config_command},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *out) {
    (void)fputs("Usage: sluice COMMAND [ARGUMENTS]\n"
                "       sluice COMMAND --help\n"
                "       sluice --version\n\n"
                "Sluice is a stream-ordered allocator for CUDA device memory.\n\nCommands:\n",
                out);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        (void)fprintf(out, "  %-8s%s\n", commands[i].name, commands[i].summary);
    (void)fputs("\nExit status: 0 success, 1 a negative answer, 2 bad usage or input.\n\n"
                "Example:\n  sluice replay trace.csv.gz --limit 20GiB\n",
                out);
}

static int refuse_command(const char *name) {
    const char *names[COMMAND_COUNT + 3] = {[COMMAND_COUNT] = "--help", "--version"};
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        names[i] = commands[i].name;
    failure why;
    (void)text_refuse_word("command", span_of(name), names, &why);
    complain(NULL, "%s", why.message);
    return EXIT_USAGE;
}

static int run_command(int argc, char **argv) {
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (span_is(span_trim(span_of(argv[0])), commands[i].name))
            return commands[i].run(argc, argv);
    return refuse_command(argv[0]);
}

static int run(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *first = argv[1];
    if (strcmp(first, "--version") == 0) {
        puts("sluice " SLUICE_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    print_help(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    int exit_status = run(argc, argv);
    /* An answer that was lost, say to a full disk, must not look like success. */
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain(NULL, "cannot write to standard output: %m");
        return EXIT_USAGE;
    }
    return exit_status;
}
