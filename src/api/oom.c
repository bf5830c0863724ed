#include "api/oom.h"

#include "api/blocks.h"
#include "api/check.h"
#include "api/report.h"
#include "base/lock.h"
#include "observe/oom_report.h"
#include "observe/trace.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CALLBACKS = 32, FRUITLESS_TRIES = 8 };

typedef struct rescuer {
    sluice_oom_callback callback;
    void *user;
    uint64_t serial; /* rises with each one added */
} rescuer;

static struct {
    lock lock; /* RANK_TABLE; guards the other fields */
    rescuer items[MAX_CALLBACKS];
    size_t count;
    uint64_t last_serial;
} rescuers = {.lock.rank = RANK_TABLE};

sluice_status sluice_add_oom_callback(sluice_oom_callback callback, void *user) {
    failure why;
    if (!callback)
        return report(FAIL(&why, SLUICE_INVALID_ARGUMENT, "the callback is NULL"), &why);
    TRY(report(process_check_open(&why), &why));
    lock_acquire(&rescuers.lock);
    bool has_room = rescuers.count < MAX_CALLBACKS;
    if (has_room)
        rescuers.items[rescuers.count++] = (rescuer){callback, user, ++rescuers.last_serial};
    lock_release(&rescuers.lock);
    if (has_room)
        return SLUICE_OK;
    return report(FAIL(&why, SLUICE_UNSUPPORTED, "there are already %d out-of-memory callbacks",
                       MAX_CALLBACKS),
                  &why);
}

sluice_status sluice_remove_oom_callback(sluice_oom_callback callback, void *user) {
    failure why;
    if (process_is_closed()) /* in a forked child, a lock may be taken for good */
        return SLUICE_OK;
    lock_acquire(&rescuers.lock);
    rescuer *found = rescuers.items;
    rescuer *end = rescuers.items + rescuers.count;
    while (found < end && (found->callback != callback || found->user != user))
        found++;
    if (found < end) {
        memmove(found, found + 1, (size_t)(end - found - 1) * sizeof *found);
        rescuers.count--;
    }
    lock_release(&rescuers.lock);
    if (found < end)
        return SLUICE_OK;
    return report(FAIL(&why, SLUICE_INVALID_ARGUMENT,
                       "no out-of-memory callback was added with this function and user"),
                  &why);
}

/* The first from `serial` on. They are looked up one at a time, since one may remove another. */
static bool find_rescuer(uint64_t serial, rescuer *found) {
    lock_acquire(&rescuers.lock);
    size_t at = 0;
    while (at < rescuers.count && rescuers.items[at].serial < serial)
        at++;
    bool is_found = at < rescuers.count;
    if (is_found)
        *found = rescuers.items[at];
    lock_release(&rescuers.lock);
    return is_found;
}

/* The outcome of the latest try. It has a report only if the request did not fit. */
typedef struct attempt {
    sluice_status status;
    shortage *lack;
    oom_report *report;
} attempt;

/* Under `check` the pool knows each block with its guards. */
static void take_off_guards(oom_report *made, uint64_t requested) {
    sluice_oom_report *figures = &made->figures;
    if (figures->advice == SLUICE_ADVICE_REQUEST_LESS)
        figures->advice_bytes =
            excess(figures->advice_bytes, round_up(figures->requested - requested, KIB) + KIB);
    figures->requested = requested;
    for (size_t i = 0; i < figures->block_count; i++) {
        sluice_oom_item *each = &made->blocks[i];
        sluice_block_info info = {.ptr = each->ptr, .requested = each->bytes};
        check_translate_info(&info);
        each->ptr = info.ptr;
        each->bytes = info.requested;
    }
}

static attempt outcome_of(sluice_status status, const order *wish, const failure *why) {
    attempt made = {.status = status};
    made.lack = status == SLUICE_OUT_OF_MEMORY ? why->shortage : NULL;
    made.report = made.lack ? oom_report_create(made.lack) : NULL;
    if (made.report && check_is_on())
        take_off_guards(made.report, wish->size);
    if (made.report)
        oom_report_write_text(made.report, made.lack, why->message);
    return made;
}

/* The least that has stood in a request's way. The two are kept apart, since other processes come
 * and go whatever a callback does. */
typedef struct obstacles {
    uint64_t inside, outside;
} obstacles;

static bool lessen(obstacles *least, const sluice_oom_report *now) {
    obstacles before = *least;
    least->inside = min_u64(before.inside, now->in_use + now->kept_for_graphs);
    least->outside = min_u64(before.outside, now->outside);
    return least->inside < before.inside || least->outside < before.outside;
}

static bool call_back(const rescuer *asked, const oom_report *made) {
    static _Thread_local bool in_callback;
    if (in_callback)
        return false;
    lock_check_none_held();
    in_callback = true;
    bool made_room = asked->callback(&made->figures, asked->user) != 0;
    in_callback = false;
    return made_room;
}

/* Other threads may take the room that a callback makes, so it has several tries; but one that only
 * says that it has made room must not be asked for ever. */
static void ask_for_room(attempt *latest, void **ptr, const order *wish, int device, failure *why) {
    obstacles least = {UINT64_MAX, UINT64_MAX};
    lessen(&least, &latest->report->figures);
    rescuer asked = {0};
    int fruitless = 0;
    for (uint64_t next = 0; latest->report && find_rescuer(next, &asked);) {
        bool made_room = call_back(&asked, latest->report);
        if (made_room) {
            shortage_destroy(latest->lack);
            free(latest->report);
            *latest = outcome_of(allocate_block(ptr, *wish, device, why), wish, why);
            bool has_helped = latest->report && lessen(&least, &latest->report->figures);
            fruitless = has_helped ? 0 : fruitless + 1;
        }
        bool stays = made_room && fruitless < FRUITLESS_TRIES;
        fruitless = stays ? fruitless : 0;
        next = stays ? asked.serial : asked.serial + 1;
    }
}

sluice_status end_failed_allocation(void **ptr, order wish, int device, sluice_status status,
                                    failure *why) {
    attempt latest = outcome_of(status, &wish, why);
    if (latest.report && latest.report->figures.reason != SLUICE_OOM_LARGER_THAN_CARD)
        ask_for_room(&latest, ptr, &wish, device, why);
    if (latest.lack)
        shortage_count_failure(latest.lack);
    shortage_destroy(latest.lack);
    if (latest.status == SLUICE_OUT_OF_MEMORY && trace_is_on())
        trace_allocation(0, &wish, device);
    return latest.report ? report_shortage(latest.report, why) : report(latest.status, why);
}
