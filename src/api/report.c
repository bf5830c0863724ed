#include "api/report.h"

#include "api/check.h"
#include "base/log.h"
#include "base/size.h"
#include "observe/oom_log.h"
#include "observe/oom_report.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A size beyond this is surely a field that was never set. */
enum { LARGEST_SIZED_STRUCT = 4096 };

static _Thread_local failure last_failure;

/* If the thread's last failure was a request that did not fit, one of these holds its oom_report,
 * or the other the shortage from which that will be made when it is first read. */
static pthread_key_t report_key, shortage_key;
static bool has_keys;

__attribute__((constructor)) static void create_keys(void) {
    has_keys =
        pthread_key_create(&report_key, free) == 0 && pthread_key_create(&shortage_key, free) == 0;
}

static void *kept(pthread_key_t key) {
    return has_keys ? pthread_getspecific(key) : NULL;
}

static void keep(pthread_key_t key, void *item) {
    free(kept(key));
    if (!has_keys || pthread_setspecific(key, item) != 0)
        free(item);
}

static void remember(const failure *why, oom_report *made, shortage *unread) {
    last_failure = *why;
    keep(report_key, made);
    keep(shortage_key, unread);
}

/* Under `check` the pool knows each block with its guards. */
static void take_off_guards(oom_report *made, uint64_t guards) {
    sluice_oom_report *figures = &made->figures;
    if (figures->advice == SLUICE_ADVICE_REQUEST_LESS)
        figures->advice_bytes = excess(figures->advice_bytes, round_up(guards, KIB) + KIB);
    figures->requested -= guards;
    for (size_t i = 0; i < figures->block_count; i++) {
        sluice_oom_item *each = &made->blocks[i];
        sluice_block_info info = {.ptr = each->ptr, .requested = each->bytes};
        check_translate_info(&info);
        each->ptr = info.ptr;
        each->bytes = info.requested;
    }
}

oom_report *make_report(const shortage *lack, const census *blocks, const failure *why) {
    oom_report *made = oom_report_create(lack, blocks);
    if (made && check_is_on())
        take_off_guards(made, lack->guards);
    if (made)
        oom_report_write_text(made, lack, why->message);
    return made;
}

static oom_report *walk_and_make_report(shortage *lack, const failure *why) {
    census blocks = {0};
    oom_report *made = census_take(&blocks, lack) ? make_report(lack, &blocks, why) : NULL;
    census_discard(&blocks);
    return made;
}

/* At exit and in a forked child, the pool's lock may be taken for good. */
static const oom_report *last_report(void) {
    shortage *unread = kept(shortage_key);
    if (unread && !process_is_closed()) {
        keep(report_key, walk_and_make_report(unread, &last_failure));
        keep(shortage_key, NULL);
    }
    return kept(report_key);
}

sluice_status report_shortage(shortage *lack, oom_report *made, const failure *why) {
    if (lack && (made || lack->has_layout || log_shows_out_of_memory())) {
        made = made ? made : walk_and_make_report(lack, why);
        shortage_destroy(lack);
        lack = NULL;
    }
    /* Logged first, since the callback's own calls may fail. */
    log_out_of_memory(made ? made->text : why->message);
    remember(why, made, lack);
    return SLUICE_OUT_OF_MEMORY;
}

sluice_status report_failure(sluice_status status, const failure *why) {
    failure closed; /* an exit can close the driver in the middle of a call */
    if (process_check_open(&closed) != SLUICE_OK) {
        why = &closed;
        status = closed.status;
    }
    if (status == SLUICE_OUT_OF_MEMORY)
        return report_shortage(NULL, NULL, why);
    log_text(SLUICE_LOG_INFO, why->message);
    remember(why, NULL, NULL);
    return status;
}

const char *sluice_last_error(void) {
    const oom_report *made = last_report();
    return made ? made->text : last_failure.message;
}

sluice_status sluice_get_oom_report(sluice_oom_report *report) {
    failure why;
    if (check_sized_struct(report, "sluice_oom_report", &why) != SLUICE_OK)
        return report_failure(why.status, &why);
    const oom_report *made = last_report();
    fill_sized_struct(report, made ? &made->figures : &(sluice_oom_report){0}, sizeof *report);
    return SLUICE_OK;
}

int sluice_expect_oom(int expected) {
    return log_expect_out_of_memory(expected);
}

sluice_status sluice_set_log_callback(sluice_log_callback callback, void *user) {
    log_set_callback(callback, user);
    return SLUICE_OK;
}

sluice_status check_flags(unsigned flags, unsigned known, const char *function, failure *why) {
    if (flags & ~known)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s knows no flag 0x%x", function,
                    flags & ~known);
    return SLUICE_OK;
}

sluice_status check_sized_struct(const void *given, const char *type, failure *why) {
    if (!given)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the pointer to the %s is NULL", type);
    size_t size = *(const size_t *)given;
    if (size < 2 * sizeof(uint64_t) || size > LARGEST_SIZED_STRUCT)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "%s.size is %zu: set it to sizeof(%s) first",
                    type, size, type);
    return SLUICE_OK;
}

void fill_sized_struct(void *given, const void *ours, size_t our_size) {
    size_t size = *(const size_t *)given;
    memset(given, 0, size);
    memcpy(given, ours, min_u64(size, our_size));
    *(size_t *)given = size;
}
