#include "bypass.h"

#include "counters.h"
#include "devices.h"
#include "messages.h"
#include "session.h"
#include "streams.h"
#include "variables.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct device_bypass {
    atomic_bool is_known; /* whoever sets it fills in the card and shows the figures to libsluice */
    bypass_figures figures;
    _Atomic uint64_t peak, allocations;
    _Atomic uint64_t mapped; /* a part of figures.live */
} device_bypass;

static device_bypass bypasses[MAX_DEVICES];
static _Atomic uint64_t bytes_by_cause[BYPASS_CAUSES][FRAMEWORK_NONE + 1];

/* ---- The warning ---- */

static void explain_framework(framework_id id, char *text, size_t size) {
    obstacle found;
    switch_list missing;
    framework_switches(id, session_serve(id), &missing);
    if (id == FRAMEWORK_NONE)
        (void)snprintf(text, size, "the program calls cudaMalloc or cuMemAlloc; add serve=all");
    else if (framework_obstacle(id, session_serve(id), &found))
        (void)snprintf(text, size, "%s", found.message);
    else if (missing.count > 0)
        (void)snprintf(text, size, "%s uses its own allocator, as %s is not %s in this process",
                       frameworks[id].title, missing.items[0].name,
                       text_quote(missing.items[0].value).text);
    else
        (void)snprintf(text, size,
                       "%s calls cuMemAlloc, so it is too old for %s or was set up not to use it; "
                       "add serve=all",
                       frameworks[id].title, frameworks[id].route);
}

static void explain_likeliest_cause(char *text, size_t size) {
    static const char *const texts[BYPASS_CAUSES] = {
        [BYPASS_SPECIAL_POOL] = "the program uses an exportable or other special pool",
        [BYPASS_OTHER_CONTEXT] = "the program allocates in a context that is not the primary one",
        [BYPASS_CAPTURE] = "the program calls cuMemAlloc during graph captures",
        [BYPASS_MAPPED] = "the program, or a library such as NCCL, maps its memory itself"};
    bypass_cause cause = BYPASS_FRAMEWORK;
    framework_id id = FRAMEWORK_NONE;
    for (bypass_cause each = BYPASS_FRAMEWORK; each < BYPASS_CAUSES; each++) {
        for (framework_id whose = 0; whose <= FRAMEWORK_NONE; whose++) {
            if (bytes_by_cause[each][whose] > bytes_by_cause[cause][id]) {
                cause = each;
                id = whose;
            }
        }
    }
    if (cause == BYPASS_FRAMEWORK)
        explain_framework(id, text, size);
    else
        (void)snprintf(text, size, "%s", texts[cause]);
}

/* Libraries take their workspaces with cuMemAlloc, so less than `floor` proves nothing. */
static void warn_if_most(int device, uint64_t floor) {
    static atomic_bool has_warned;
    uint64_t around = bypasses[device].peak;
    if (around == 0 || around < floor || atomic_load(&has_warned))
        return;
    uint64_t served = device_quick_stats(device).peak_in_use;
    if (around <= served || atomic_exchange(&has_warned, true))
        return;
    char cause[FAILURE_MESSAGE_SIZE];
    explain_likeliest_cause(cause, sizeof cause);
    say(SLUICE_LOG_WARN,
        "most GPU memory went around Sluice on device %d (%s at its peak, against %s served): %s",
        device, size_text(around).text, size_text(served).text, cause);
}

bool bypass_make_room(CUresult result, int device, uint64_t size, refusals *so_far) {
    if (result != CUDA_ERROR_OUT_OF_MEMORY || so_far->next_is_final)
        return false;
    streams_catch_up();
    unsigned flags = SLUICE_KEEP_RESERVED | (streams_may_be_capturing() ? 0 : SLUICE_WAIT);
    if (sluice_trim(device, 0, flags, NULL) != SLUICE_OK)
        return false;
    if (size <= device_total(device))
        sluice_private_ask_neighbours(device, size, so_far);
    else
        so_far->next_is_final = true;
    return true; /* another thread may have made room, if these have not */
}

/* ---- Counting ---- */

static void show_to_top(int device) {
    bypass_figures *figures = &bypasses[device].figures;
    CUuuid uuid = {0};
    (void)REAL(cuDeviceGetUuid, &uuid, device);
    memcpy(&figures->card, &uuid, sizeof figures->card);
    figures->card_total = device_total(device);
    sluice_private_show_bypass(device, figures);
}

void bypass_add(const entry *added, framework_id id, bypass_cause cause) {
    if (!added->address || !ledger_add(added))
        return;
    device_bypass *self = &bypasses[added->device];
    raise_mark(&self->peak, self->figures.live += added->size);
    self->figures.total += added->size;
    self->mapped += added->is_mapped ? added->size : 0;
    self->allocations++;
    bytes_by_cause[cause][id] += added->size;
    if (!atomic_exchange(&self->is_known, true))
        show_to_top(added->device);
    /* A server never exits, so it is told as soon as there is no doubt. */
    warn_if_most(added->device, min_u64(GIB, device_total(added->device) / 4));
}

void bypass_subtract(const entry *freed) {
    device_bypass *self = &bypasses[freed->device];
    self->figures.live -= freed->size;
    self->mapped -= freed->is_mapped ? freed->size : 0;
}

uint64_t bypass_mapped(int device) {
    return bypasses[device].mapped;
}

/* ---- At exit ---- */

static void print_summary(int device, const sluice_stats *stats) {
    const device_bypass *around = &bypasses[device];
    uint64_t count = around->allocations;
    char spilled[sizeof(short_text) + sizeof ", peak  spilled"] = "";
    if (stats->peak_spilled > 0)
        (void)snprintf(spilled, sizeof spilled, ", peak %s spilled",
                       size_text(stats->peak_spilled).text);
    (void)fprintf(stderr,
                  "sluice: %s[%d] device %d: served %" PRIu64
                  " allocation%s, peak %s in use, peak %s held%s; %s went around Sluice in %" PRIu64
                  " allocation%s, peak %s\n",
                  text_escape(program_invocation_short_name).text, getpid(), device,
                  stats->allocations, plural(stats->allocations),
                  size_text(stats->peak_in_use).text, size_text(stats->peak_held).text, spilled,
                  size_text(around->figures.total).text, count, plural(count),
                  size_text(around->peak).text);
}

/* Prints the summary if it was asked for, and warns if most memory went around. */
static void report_at_exit(void) {
    bool has_summary = launcher_said(RUN_SUMMARY);
    bool has_printed = false;
    for (int device = 0; device < MAX_DEVICES; device++) {
        sluice_stats stats = {.size = sizeof stats};
        if (has_summary && sluice_get_stats(device, &stats) != SLUICE_OK)
            break;
        if (has_summary && (stats.allocations > 0 || bypasses[device].allocations > 0)) {
            print_summary(device, &stats);
            has_printed = true;
        }
        bool needs_no_floor = has_summary && stats.allocations == 0;
        uint64_t floor = min_u64(256 * MIB, bypasses[device].figures.card_total / 16);
        warn_if_most(device, needs_no_floor ? 0 : floor);
    }
    if (has_summary && !has_printed)
        print_summary(0, &(sluice_stats){0});
}

__attribute__((constructor)) static void ask_to_report_at_exit(void) {
    session_report_at_exit(report_at_exit);
}
