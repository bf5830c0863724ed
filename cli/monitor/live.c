#include "live.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { REFRESH_MS = 1000, USUAL_HEIGHT = 24 };

/* The alternate screen, no cursor, and long lines cut rather than wrapped. */
static const char enter_codes[] = "\x1b[?1049h\x1b[?25l\x1b[?7l";
static const char leave_codes[] = "\x1b[?7h\x1b[?25h\x1b[?1049l";

static bool reads_keys;
static struct termios original;

/* take_terminal and live_end are called from signal handlers too. */
static void take_terminal(void) {
    if (reads_keys) {
        struct termios keys = original;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VMIN] = 1;
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    (void)!write(STDOUT_FILENO, enter_codes, sizeof enter_codes - 1);
}

void live_end(void) {
    (void)!write(STDOUT_FILENO, leave_codes, sizeof leave_codes - 1);
    if (reads_keys)
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static void on_signal(int number) {
    if (number == SIGWINCH) /* it has only to cut the wait short */
        return;
    int saved = errno;
    live_end();
    if (number == SIGINT)
        _exit(EXIT_SUCCESS);
    if (number == SIGTSTP) {
        (void)raise(SIGSTOP);
        take_terminal();
    } else {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
    errno = saved;
}

bool live_is_possible(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && terminal != NULL && strcmp(terminal, "dumb") != 0;
}

void live_begin(void) {
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    /* In the background, as under timeout(1), touching the keyboard would stop the program. */
    reads_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &original) == 0;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        (void)sigaction(handled[i], &action, NULL);
    take_terminal();
}

void live_draw(span lines) {
    struct winsize window = {0};
    int height = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 0 ? window.ws_row
                                                                                     : USUAL_HEIGHT;
    (void)fputs("\x1b[H", stdout);
    size_t hidden = 0;
    for (int row = 1; lines.length > 0; row++) {
        size_t length = span_find(lines, '\n');
        if (row < height)
            printf("\x1b[K%.*s\n", (int)length, lines.start);
        else
            hidden++;
        lines = span_after(lines, length + (length < lines.length));
    }
    printf("\x1b[J\x1b[%d;1H%s to quit", height, reads_keys ? "q" : "Ctrl-C");
    if (hidden > 0)
        printf("; %zu more line%s: see sluice top | less", hidden, plural(hidden));
    (void)fflush(stdout);
}

bool live_wait(void) {
    struct pollfd keyboard = {reads_keys ? STDIN_FILENO : -1, POLLIN, 0};
    if (poll(&keyboard, 1, REFRESH_MS) <= 0)
        return !ferror(stdout);
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    return count > 0 && memchr(keys, 'q', (size_t)count) == NULL;
}
