/* Checks that more room never fails a job: on a simulated card, each trace must fit under every
 * limit from 2% above its least memory upward, in steps of 1%, and under none. */
#include "replay/card.h"
#include "replay/least.h"
#include "replay/library.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_PERCENT = 2, MOST_PERCENT = 100000, EXIT_DOES_NOT_FIT = 1, EXIT_TROUBLE = 2 };

static const char usage[] =
    "usage: sluice-limits [--card SIZE] [--until PERCENT] [--scale FACTOR | --peak SIZE] TRACE...\n"
    "  --card SIZE      The simulated card's memory; 80GiB by default.\n"
    "  --until PERCENT  How far above the least memory to go; 100 by default.\n"
    "  --scale FACTOR   Multiply every size by this.\n"
    "  --peak SIZE      Multiply every size so that each trace peaks at this much in use.\n";

typedef struct sweep {
    uint64_t card_bytes;
    uint64_t last_percent;
    double factor; /* or 0 */
    uint64_t peak; /* or 0 */
} sweep;

static sluice_status read_factor(const char *text, double *factor, failure *why) {
    char *end = NULL;
    *factor = strtod(text, &end);
    if (*end == '\0' && *factor > 0)
        return SLUICE_OK;
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s is not a factor above 0", text_quote(text).text);
}

static sluice_status read_percent(const char *text, uint64_t *percent, failure *why) {
    if (span_to_integer(span_of(text), MOST_PERCENT, percent) && *percent >= FIRST_PERCENT)
        return SLUICE_OK;
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s is not a whole number from %d to %d",
                text_quote(text).text, FIRST_PERCENT, MOST_PERCENT);
}

static sluice_status read_size(const char *text, uint64_t *bytes, failure *why) {
    TRY(size_parse(span_of(text), bytes, why));
    if (*bytes >= 2 * MIB && *bytes <= LARGEST_SIMULATED_CARD)
        return SLUICE_OK;
    return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s is not between 2 MiB and %s",
                text_quote(text).text, size_text(LARGEST_SIMULATED_CARD).text);
}

static sluice_status read_flag(int flag, const char *value, sweep *asked, failure *why) {
    switch (flag) {
    case 'c':
        return read_size(value, &asked->card_bytes, why);
    case 'u':
        return read_percent(value, &asked->last_percent, why);
    case 's':
        return read_factor(value, &asked->factor, why);
    case 'p':
        return read_size(value, &asked->peak, why);
    default:
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the flags are below");
    }
}

static sluice_status read_arguments(int argc, char **argv, sweep *asked, failure *why) {
    static const struct option flags[] = {{"card", required_argument, NULL, 'c'},
                                          {"until", required_argument, NULL, 'u'},
                                          {"scale", required_argument, NULL, 's'},
                                          {"peak", required_argument, NULL, 'p'},
                                          {0}};
    *asked = (sweep){.card_bytes = 80 * GIB, .last_percent = 100};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;)
        TRY(read_flag(flag, optarg, asked, why));
    if (asked->factor > 0 && asked->peak > 0)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "give --scale or --peak, not both");
    return optind < argc ? SLUICE_OK : FAIL(why, SLUICE_INVALID_ARGUMENT, "name a trace");
}

static sluice_status scale_sizes(trace *recorded, const sweep *asked, failure *why) {
    if (recorded->peak_in_use == 0)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "it allocates nothing");
    double peak = (double)recorded->peak_in_use;
    double factor = asked->peak > 0 ? (double)asked->peak / peak : asked->factor;
    if (factor == 0)
        return SLUICE_OK;
    if (factor * peak > (double)asked->card_bytes)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "scaled so, its peak is more than the card");
    uint64_t in_use = 0;
    recorded->peak_in_use = 0;
    for (size_t i = 0; i < recorded->event_count; i++) {
        trace_event *event = &recorded->events[i];
        if (event->size > 0)
            event->size = max_u64(1, (uint64_t)((double)event->size * factor));
        in_use = event->is_free ? in_use - event->size : in_use + event->size;
        recorded->peak_in_use = max_u64(recorded->peak_in_use, in_use);
    }
    return SLUICE_OK;
}

/* Prints the last cell of a trace's row. A limit above the card is the same as none. */
static sluice_status try_limits(const trace *recorded, const sweep *asked, uint64_t least,
                                bool *all_fit, failure *why) {
    const measure_plan plan = {.recorded = recorded, .driver = "sim"};
    bool fits = false;
    *all_fit = true;
    for (uint64_t percent = FIRST_PERCENT; percent <= asked->last_percent; percent++) {
        uint64_t limit = least + (least * percent / 100);
        if (limit > asked->card_bytes)
            break;
        TRY(fits_under(&plan, limit, &fits, why));
        if (!fits)
            printf(" +%" PRIu64 "%% (%" PRIu64 "B)", percent, limit);
        *all_fit &= fits;
    }
    TRY(fits_under(&plan, 0, &fits, why));
    if (!fits)
        printf(" no limit");
    *all_fit &= fits;
    return SLUICE_OK;
}

static sluice_status print_row(const char *name, const trace *recorded, const sweep *asked,
                               bool *all_fit, failure *why) {
    uint64_t least = 0;
    TRY(find_least_memory(recorded, "sim", asked->card_bytes, &least, why));
    if (least == LEAST_NONE)
        return FAIL(why, SLUICE_OUT_OF_MEMORY, "it fits under no limit that the card allows");
    printf("| %s | %" PRIu64 " | %.3f |", text_escape(name).text, least / MIB,
           (double)least / (double)recorded->peak_in_use);
    sluice_status status = try_limits(recorded, asked, least, all_fit, why);
    printf(" |\n");
    (void)fflush(stdout);
    return status;
}

static sluice_status check_trace(const char *path, const sweep *asked, bool *all_fit,
                                 failure *why) {
    trace recorded;
    TRY(trace_read(&recorded, path, why));
    sluice_status status = scale_sizes(&recorded, asked, why);
    if (status == SLUICE_OK)
        status = print_row(basename(path), &recorded, asked, all_fit, why);
    trace_destroy(&recorded);
    return status;
}

static sluice_status set_up_card(const sweep *asked, failure *why) {
    card_choice card;
    TRY(choose_card(&(card_request){.simulated_bytes = asked->card_bytes, .will_fork = true}, &card,
                    why));
    return configure(why, "driver=sim,control=false");
}

int main(int argc, char **argv) {
    sweep asked;
    failure why;
    if (read_arguments(argc, argv, &asked, &why) != SLUICE_OK ||
        set_up_card(&asked, &why) != SLUICE_OK) {
        (void)fprintf(stderr, "sluice-limits: %s\n%s", why.message, usage);
        return EXIT_TROUBLE;
    }
    printf("| Trace (simulated) | Least memory, MiB | Over the peak in use | Fails under |\n"
           "| --- | ---: | ---: | --- |\n");
    int exit_status = EXIT_SUCCESS;
    for (int i = optind; i < argc; i++) {
        bool all_fit = false;
        if (check_trace(argv[i], &asked, &all_fit, &why) != SLUICE_OK) {
            (void)fprintf(stderr, "sluice-limits: %s: %s\n", text_quote(argv[i]).text, why.message);
            exit_status = EXIT_TROUBLE;
        } else if (!all_fit && exit_status == EXIT_SUCCESS) {
            exit_status = EXIT_DOES_NOT_FIT;
        }
    }
    return exit_status;
}
