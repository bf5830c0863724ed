/* All that the doctor found. */
#ifndef SLUICE_DOCTOR_CHECKUP_H
#define SLUICE_DOCTOR_CHECKUP_H

#include "doctor/installed.h"
#include "doctor/probe.h"

enum { MOST_PROBLEMS = SETTINGS_MAX_DEVICES + (2 * FRAMEWORK_COUNT) + 8 };

/* Both texts are safe for a terminal. */
typedef struct problem {
    char what[2 * FAILURE_MESSAGE_SIZE];
    char fix[sizeof(escaped_name)];
} problem;

/* Each status is SLUICE_OK where all is well. */
typedef struct checkup {
    settings values;
    failure settings_failure;
    driver_facts driver;
    failure driver_failure;
    backend_trial backends[BACKEND_COUNT];
    bool has_tested;
    self_test test;
    failure test_failure;
    installation installed;

    /* From diagnose. */
    bool is_usable;
    problem problems[MOST_PROBLEMS];
    size_t problem_count;
} checkup;

void diagnose(checkup *found);

void show_as_text(const checkup *found);
void show_as_json(const checkup *found);

#endif
