#include "replay/replay.h"

#include "options.h"
#include "replay/card.h"
#include "replay/least.h"
#include "replay/progress.h"
#include "replay/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND "replay"

/* complain, on a line of its own. */
#define SAY(...) (progress_erase(), complain(COMMAND, __VA_ARGS__))

typedef struct request {
    options parsed;
    uint64_t simulated_bytes; /* or 0 */
    bool least;
    bool verify;
    bool json;
} request;

static sluice_status read_card_size(const char *text, uint64_t *bytes, failure *why) {
    TRY(size_parse(span_of(text), bytes, why));
    if (*bytes < 2 * MIB || *bytes > LARGEST_SIMULATED_CARD)
        return FAIL(why, SLUICE_INVALID_SETTING, "%s is not between 2 MiB and %s",
                    text_quote(text).text, size_text(LARGEST_SIMULATED_CARD).text);
    return SLUICE_OK;
}

static bool read_arguments(int argc, char **argv, request *asked, int *exit_status) {
    const char *card_size = NULL;
    const flag flags[] = {
        {"simulate", "SIZE", "Use a simulated card of this size, not the GPU.", &card_size, NULL},
        {"least", NULL, "Find the smallest limit at which the trace fits.", NULL, &asked->least},
        {"verify", NULL, "Fill each block, and check it before its free.", NULL, &asked->verify},
        {"json", NULL, "Print one JSON object.", NULL, &asked->json},
        {0}};
    const command_syntax syntax = {
        .name = COMMAND,
        .operand = "TRACE",
        .summary = "Runs an allocation trace through Sluice, and reports memory and time.\n"
                   "TRACE is RMM's allocation log, plain or gzipped, or - for standard input.\n"
                   "With no GPU it uses a simulated card, and says so.",
        .example = "sluice replay trace.csv.gz --simulate 24GiB --least",
        .flags = flags};
    if (!options_parse(&syntax, argc, argv, &asked->parsed, exit_status))
        return false;
    failure why;
    if (card_size && read_card_size(card_size, &asked->simulated_bytes, &why) != SLUICE_OK) {
        SAY("--simulate: %s", why.message);
        *exit_status = EXIT_USAGE;
        return false;
    }
    return true;
}

static bool read_trace(const char *path, trace *recorded) {
    failure why;
    progress_step("Rows read");
    if (trace_read(recorded, path, &why) != SLUICE_OK) {
        SAY("%s: %s", strcmp(path, "-") == 0 ? "standard input" : text_quote(path).text,
            why.message);
        return false;
    }
    if (recorded->unknown_frees > 0)
        SAY("skipped %" PRIu64 " free%s of unknown pointers: the log may start in mid-run",
            recorded->unknown_frees, recorded->unknown_frees == 1 ? "" : "s");
    if (recorded->failed_allocations > 0)
        SAY("skipped %" PRIu64 " allocation%s that failed in the logged program",
            recorded->failed_allocations, recorded->failed_allocations == 1 ? "" : "s");
    return true;
}

static sluice_status set_up(const request *asked, const trace *recorded, card_choice *card,
                            failure *why) {
    const card_request wanted = {.driver = asked->parsed.values.driver,
                                 .simulated_bytes = asked->simulated_bytes,
                                 .peak_in_use = recorded->peak_in_use,
                                 .will_fork = asked->least};
    TRY(choose_card(&wanted, card, why));
    if (card->stands_in)
        SAY("no GPU, so using a simulated card of %s (%s)", size_text(card->total_bytes).text,
            card->why_no_gpu.message);
    TRY(configure(why, "%s", asked->parsed.settings_text));
    return strcmp(card->driver, "sim") == 0 ? configure(why, "driver=sim") : SLUICE_OK;
}

static uint64_t most_allowed(const request *asked, const card_choice *card) {
    uint64_t limit = amount_bytes(settings_limit(&asked->parsed.values, 0), card->total_bytes);
    return limit > 0 ? min_u64(limit, card->total_bytes) : card->total_bytes;
}

static sluice_status investigate(const request *asked, report *found, failure *why) {
    card_choice card;
    TRY(set_up(asked, found->recorded, &card, why));
    const uint64_t ceiling = most_allowed(asked, &card);
    if (asked->least)
        TRY(find_least_memory(found->recorded, card.driver, ceiling, &found->least_memory, why));
    const uint64_t least = found->least_memory;
    const measure_plan plan = {.recorded = found->recorded,
                               .driver = card.driver,
                               .verify = asked->verify,
                               .warm_passes = true};
    if (!asked->verify || least == 0 || least == LEAST_NONE) {
        progress_step("%s", asked->verify ? "Verifying" : "First pass");
        return measure(&plan, &found->measured, why);
    }
    TRY(measure_from_least(&plan, least, ceiling, &found->measured, why));
    if (found->measured.stats.limit > least)
        SAY("with the work of --verify queued, the least memory was too little; this run had %s "
            "more",
            size_text(found->measured.stats.limit - least).text);
    return SLUICE_OK;
}

static int replay(const request *asked, const trace *recorded) {
    report found = {.recorded = recorded, .verified = asked->verify, .searched = asked->least};
    const measurement *measured = &found.measured;
    failure why;
    if (investigate(asked, &found, &why) != SLUICE_OK) {
        SAY("%s", why.message);
        return EXIT_USAGE;
    }
    if (measured->warm_shortfall.line != 0)
        SAY("the first pass fits, but warm pass %zu does not, at line %" PRIu32 ": %s",
            measured->warm_passes + 1, measured->warm_shortfall.line,
            measured->warm_shortfall.why.message);
    progress_erase();
    if (asked->json)
        report_as_json(&found);
    else
        report_as_text(&found);
    bool passed = measured->shortfall.line == 0 && measured->wrong_words == 0;
    return passed ? EXIT_SUCCESS : EXIT_NEGATIVE;
}

int replay_command(int argc, char **argv) {
    request asked = {0};
    int exit_status = EXIT_SUCCESS;
    if (!read_arguments(argc, argv, &asked, &exit_status))
        return exit_status;
    progress_start();
    trace recorded;
    if (!read_trace(asked.parsed.operand, &recorded))
        return EXIT_USAGE;
    exit_status = replay(&asked, &recorded);
    trace_destroy(&recorded);
    return exit_status;
}
