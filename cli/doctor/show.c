#include "doctor/checkup.h"

#include "json.h"

#include <inttypes.h>
#include <stdio.h>

#define LABEL "%-12s"

static short_text version_text(int version) {
    short_text result;
    snprintf(result.text, sizeof result.text, "%d.%d", version / 1000, version % 1000 / 10);
    return result;
}

/* NULL if it is left alone. */
static const char *route_of(const checkup *found, const package *each) {
    obstacle conflict;
    if (framework_obstacle(each->framework, found->values.serve, &conflict))
        return NULL;
    if (each->framework != FRAMEWORK_PYTORCH)
        return frameworks[each->framework].route;
    const char *words = found->installed.pytorch.words.text;
    return words[0] ? words : NULL;
}

static void print_machine(const checkup *found) {
    const driver_facts *driver = &found->driver;
    if (!driver->is_loaded)
        printf(LABEL "none\n", "Driver");
    else
        printf(LABEL "%s, for CUDA %s\n", "Driver",
               driver->is_simulated ? "simulated" : text_quote(found->values.driver).text,
               version_text(driver->version).text);
    for (int card = 0; card < driver->card_count; card++) {
        printf("GPU %-8d%s, %s", card, text_escape(driver->cards[card].name).text,
               size_text(driver->cards[card].total_bytes).text);
        for (size_t i = 0; i < BACKEND_COUNT; i++)
            printf("%s %s %s", i == 0 ? ";" : ",", backend_names[i],
                   found->backends[i].on_card[card].status == SLUICE_OK ? "works" : "fails");
        putchar('\n');
    }
    if (!found->has_tested || found->test_failure.status != SLUICE_OK)
        printf(LABEL "%s\n", "Self-test", found->has_tested ? "failed" : "not run");
    else
        printf(LABEL "passed: %" PRIu64 " allocations, %s checked, %" PRIu64 " pages moved\n",
               "Self-test", found->test.allocations, size_text(found->test.checked_bytes).text,
               found->test.pages_moved);
}

static void print_frameworks(const checkup *found) {
    const installation *installed = &found->installed;
    printf(LABEL "%s\n", "Python",
           installed->python[0] ? text_quote(installed->python).text : "no python3 on the PATH");
    if (installed->count == 0)
        printf(LABEL "none found\n", "Frameworks");
    for (const package *each = installed->packages; each < installed->packages + installed->count;
         each++) {
        const char *route = route_of(found, each);
        printf(LABEL "%s %s: %s%s\n", frameworks[each->framework].title, each->name,
               text_escape(each->version).text, route ? "through " : "",
               route ? route : "left alone");
    }
}

void show_as_text(const checkup *found) {
    print_machine(found);
    print_frameworks(found);
    for (size_t i = 0; i < found->problem_count; i++)
        printf("\n" LABEL "%s\n" LABEL "%s\n", "Problem", found->problems[i].what, "Fix",
               found->problems[i].fix);
    if (found->problem_count == 0)
        puts("\nNo problems found.");
}

static void write_outcome(json_writer *json, const char *key, const failure *outcome) {
    json_bool(json, key, outcome->status == SLUICE_OK);
    if (outcome->status != SLUICE_OK)
        json_string(json, "error", outcome->message);
}

static void write_driver(json_writer *json, const checkup *found) {
    if (!found->driver.is_loaded) {
        json_null(json, "driver");
        return;
    }
    json_begin_object(json, "driver");
    json_string(json, "library", found->values.driver);
    json_string(json, "cuda_version", version_text(found->driver.version).text);
    json_bool(json, "simulated", found->driver.is_simulated);
    json_end_object(json);
}

static void write_cards(json_writer *json, const checkup *found) {
    json_begin_array(json, "gpus");
    for (int card = 0; card < found->driver.card_count; card++) {
        json_begin_object(json, NULL);
        json_string(json, "name", found->driver.cards[card].name);
        json_integer(json, "memory", found->driver.cards[card].total_bytes);
        json_begin_object(json, "backends");
        for (size_t i = 0; i < BACKEND_COUNT; i++) {
            json_begin_object(json, backend_names[i]);
            write_outcome(json, "works", &found->backends[i].on_card[card]);
            json_end_object(json);
        }
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_self_test(json_writer *json, const checkup *found) {
    if (!found->has_tested) {
        json_null(json, "self_test");
        return;
    }
    json_begin_object(json, "self_test");
    write_outcome(json, "passed", &found->test_failure);
    json_integer(json, "allocations", found->test.allocations);
    json_integer(json, "checked_bytes", found->test.checked_bytes);
    json_integer(json, "pages_moved", found->test.pages_moved);
    json_end_object(json);
}

static void write_frameworks(json_writer *json, const checkup *found) {
    json_string_or_null(json, "python", found->installed.python);
    json_begin_array(json, "frameworks");
    for (size_t i = 0; i < found->installed.count; i++) {
        const package *each = &found->installed.packages[i];
        json_begin_object(json, NULL);
        json_string(json, "name", frameworks[each->framework].name);
        json_string(json, "package", each->name);
        json_string_or_null(json, "version", each->version);
        json_string_or_null(json, "route", route_of(found, each));
        json_end_object(json);
    }
    json_end_array(json);
}

void show_as_json(const checkup *found) {
    json_writer json = {.out = stdout};
    json_begin_object(&json, NULL);
    json_bool(&json, "usable", found->is_usable);
    write_driver(&json, found);
    write_cards(&json, found);
    write_self_test(&json, found);
    write_frameworks(&json, found);
    json_begin_array(&json, "problems");
    for (size_t i = 0; i < found->problem_count; i++) {
        json_begin_object(&json, NULL);
        json_string(&json, "problem", found->problems[i].what);
        json_string(&json, "fix", found->problems[i].fix);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}
