/* The calls for the preload library. */
#include "api/blocks.h"
#include "api/report.h"
#include "base/log.h"
#include "base/private.h"
#include "observe/answer.h"
#include "order/context_fence.h"
#include "order/hidden_contexts.h"
#include "order/other_contexts.h"
#include "pool/device_wait.h"
#include "pool/heat.h"
#include "pool/kernel_times.h"
#include "pool/rebalance.h"
#include "process/mover.h"
#include "process/turnstile.h"

sluice_status sluice_private_get_settings(settings *values) {
    failure why;
    return report(process_get_settings(values, &why), &why);
}

bool sluice_private_is_starting(void) {
    return process_is_starting_on_this_thread();
}

void sluice_private_log(sluice_log_level level, const char *message) {
    log_message(level, "%s", message);
}

void sluice_private_allow_context_fences(bool allowed) {
    failure why;
    if (process_check_open(&why) == SLUICE_OK) /* a fork may have copied the lock as taken */
        context_fences_allow(allowed);
}

void sluice_private_vouch_for_contexts(bool reports_all) {
    hidden_contexts_expect_none(reports_all);
}

bool sluice_private_note_context(void *context, unsigned long long id, int device) {
    return other_contexts_add(context, id, device);
}

void sluice_private_forget_context(void *context) {
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++)
        wait_and_forget_context(each, context);
    other_contexts_remove(context);
}

void sluice_private_set_gate(const gate_calls *gate) {
    mover_set_gate(gate);
}

void sluice_private_before_work(void) {
    turnstile_pass();
}

void sluice_private_warm(const memory_use *use) {
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++)
        (void)pool_warm(each, use, NULL);
}

timing *sluice_private_before_launch(const memory_use *use, void *stream) {
    timing *begun = NULL;
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++) {
        timing *own = pool_warm(each, use, begun ? NULL : &(CUstream){stream});
        begun = own ? own : begun;
    }
    return begun;
}

void sluice_private_after_launch(timing *begun, bool has_launched) {
    timing_end(begun, has_launched);
}

void sluice_private_ask_neighbours(int device, uint64_t size, refusals *so_far) {
    process_ask_neighbours(device, size, so_far);
}

void sluice_private_drop_timings(int device) {
    pool *known = process_known_pool(device);
    if (known)
        pool_drop_timings(known);
}

#ifdef SLUICE_CHECKED
bool sluice_test_rebalance(const gate_calls *gate, bool has_fitted) {
    move_aim aim = has_fitted ? BRING_ALL_BACK : TRADE_BY_WHOLE_STEPS;
    bool has_moved = false;
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)); i++) {
        has_moved |= pool_rebalance(each, gate, aim) == PAGES_HAVE_MOVED;
        pool_begin_sample(each);
    }
    return has_moved;
}
#endif

void sluice_private_show_bypass(int device, const bypass_figures *figures) {
    answer_with_bypass(device, figures);
    failure why;
    if (process_start_service(&observers, &why) != SLUICE_OK)
        log_message(SLUICE_LOG_WARN, "%s; sluice top will not show this process", why.message);
}
