#include "replay/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define QUIET_NS (250 * MILLISECOND)
#define REDRAW_NS (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"

static struct {
    bool enabled;
    bool on_screen;
    uint64_t next_draw_ns;
    char step[64];
} progress;

void progress_start(void) {
    progress.enabled = isatty(STDERR_FILENO);
    progress.next_draw_ns = clock_now() + QUIET_NS;
}

void progress_step(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(progress.step, sizeof progress.step, format, arguments);
    va_end(arguments);
}

void progress_update(uint64_t done, uint64_t total) {
    if (!progress.enabled || clock_now() < progress.next_draw_ns)
        return;
    if (total > 0)
        fprintf(stderr, ERASE_LINE "%s: %" PRIu64 "%%", progress.step, done * 100 / total);
    else
        fprintf(stderr, ERASE_LINE "%s: %" PRIu64, progress.step, done);
    progress.on_screen = true;
    progress.next_draw_ns = clock_now() + REDRAW_NS;
}

void progress_erase(void) {
    if (progress.on_screen)
        fputs(ERASE_LINE, stderr);
    progress.on_screen = false;
}
