#include "observe/answer.h"

#include "inspect/stats.h"
#include "observe/script_name.h"
#include "pool/aside.h"
#include "process/mover.h"
#include "process/turns.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof((wire_row *)NULL)->tag > SLUICE_MAX_TAG_LENGTH, "a row holds any tag");

sluice_status answer_trim(trim_tally *tally, bool *pending, failure *why) {
    sluice_status status = SLUICE_OK;
    *pending = false;
    pool *the_pool = NULL;
    for (size_t i = 0; (the_pool = process_pool_in_use(i)) != NULL; i++) {
        uint64_t released = 0;
        failure cause;
        /* One broken device must not keep the others' memory. */
        if (pool_trim(the_pool, (trim_order){.is_remote = true}, &released, &cause) != SLUICE_OK)
            status = FAIL(why, cause.status, "device %d: %s", pool_card(the_pool)->ordinal,
                          cause.message);
        tally->released[pool_card(the_pool)->ordinal] += released;
        sluice_stats stats = {0};
        pool_get_stats(the_pool, true, &stats);
        *pending |= stats.pending > 0;
    }
    return status;
}

static pool *pool_on(span card_name) {
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)) != NULL; i++)
        if (span_is(card_name, card_id_write(&pool_card(each)->id).text))
            break;
    return each;
}

bool answer_lend(span card_name, lending *request, bool is_last, trim_tally *tally) {
    pool *asked = pool_on(card_name);
    if (!asked)
        return false;
    bool has_more = pool_lend(asked, request, is_last);
    tally->released[pool_card(asked)->ordinal] = request->given;
    return has_more;
}

static bool can_step_aside(void) {
    return mover_can_move(atomic_load(&process_pools.checks_blocks));
}

void answer_aside(const wire_request *request) {
    pool *asked = pool_on(request->card);
    if (!asked || !can_step_aside())
        return;
    if (request->bytes)
        turns_take_order(asked, request->bytes, request->ticket);
    /* The mover may have been ending as the order came, so each later round starts it too. */
    if (turns_have_orders() && mover_start_if_wanted(process_pools.in_use, false))
        background_wake();
}

sluice_status answer_limit(span value, failure *why) {
    char text[WIRE_MAX_REQUEST + sizeof "limit=\"\""];
    (void)snprintf(text, sizeof text, "limit=\"%.*s\"", (int)value.length, value.start);
    return process_configure(text, why);
}

static _Atomic(const bypass_figures *) bypasses[MAX_DEVICES];

void answer_with_bypass(int device, const bypass_figures *figures) {
    if (device >= 0 && device < MAX_DEVICES)
        atomic_store(&bypasses[device], figures);
}

/* False if nothing has gone around Sluice on the row's device. */
static bool fill_in_bypass(wire_row *row) {
    const bypass_figures *figures = atomic_load(&bypasses[row->device]);
    if (!figures)
        return false;
    row->card = figures->card;
    row->card_total = figures->card_total;
    row->bypassed = atomic_load(&figures->live);
    row->bypassed_total = atomic_load(&figures->total);
    return true;
}

static wire_row row_of(const card *gpu, const sluice_stats *stats) {
    return (wire_row){.device = (uint32_t)gpu->ordinal,
                      .card = gpu->id,
                      .in_use = stats->in_use,
                      .held = stats->held,
                      .limit = stats->limit,
                      .paused = stats->paused,
                      .pending = stats->pending,
                      .allocations = stats->allocations,
                      .failures = stats->failures,
                      .spilled = stats->spilled};
}

static sluice_status add_row(reply_bytes *reply, wire_header *header, const wire_row *row,
                             failure *why) {
    if (!ARRAY_RESERVE(reply, sizeof *row))
        return FAIL_HOST_MEMORY(why);
    memcpy(reply->items + reply->count, row, sizeof *row);
    reply->count += sizeof *row;
    header->row_count++;
    return SLUICE_OK;
}

static standing standing_of(pool *the_pool, uint64_t held) {
    if (mover_is_stopping()) /* the process is exiting, so all that it has is about to be free */
        return (standing){.leaving = held};
    return can_step_aside() ? turns_standing(the_pool) : (standing){0};
}

static wire_row device_row(pool *the_pool, const trim_tally *tally, wire_verb asked) {
    const card *gpu = pool_card(the_pool);
    sluice_stats stats = {0};
    pool_get_stats(the_pool, true, &stats);
    wire_row row = row_of(gpu, &stats);
    (void)fill_in_bypass(&row);
    row.card_total = gpu->total;
    row.peak_spilled = stats.peak_spilled;
    row.spill_cap = pool_spill_cap(the_pool);
    row.reserved = pool_reserved(the_pool);
    row.released = tally->released[gpu->ordinal];
    row.flags |= pool_is_aside(the_pool) ? WIRE_ROW_IS_ASIDE : 0;
    row.flags |= turns_is_waiting() ? WIRE_ROW_IS_WAITING : 0;
    if (asked == WIRE_LEND || asked == WIRE_ASIDE)
        row.standing = standing_of(the_pool, stats.held);
    failure ignored; /* the counters are worth seeing even when the driver has stopped answering */
    if (pool_card_free(the_pool, &row.card_free, &ignored) == SLUICE_OK)
        row.flags |= WIRE_ROW_HAS_CARD_FREE;
    return row;
}

static sluice_status add_tags(reply_bytes *reply, wire_header *header, pool *the_pool,
                              failure *why) {
    tag_report *tags = NULL;
    size_t count = 0;
    TRY(tags_report(the_pool, &tags, &count, why));
    size_t sent = min_u64(count, WIRE_MAX_ROWS - header->row_count);
    header->omitted_tags += count - sent;
    sluice_status status = SLUICE_OK;
    for (size_t i = 0; i < sent && status == SLUICE_OK; i++) {
        wire_row row = row_of(pool_card(the_pool), &tags[i].stats);
        row.flags = WIRE_ROW_TAG;
        memcpy(row.tag, tags[i].name, strnlen(tags[i].name, SLUICE_MAX_TAG_LENGTH));
        status = add_row(reply, header, &row, why);
    }
    free(tags);
    return status;
}

static sluice_status add_rows(reply_bytes *reply, wire_header *header, const trim_tally *tally,
                              wire_verb asked, failure *why) {
    pool *pools[MAX_DEVICES + 1]; /* read once, since exit empties the list */
    size_t devices = 0;
    bool has_row[MAX_DEVICES] = {false};
    for (; (pools[devices] = process_pool_in_use(devices)) != NULL; devices++) {
        wire_row row = device_row(pools[devices], tally, asked);
        has_row[row.device] = true;
        TRY(add_row(reply, header, &row, why));
    }
    for (uint32_t device = 0; device < MAX_DEVICES; device++) {
        wire_row row = {.device = device};
        if (!has_row[device] && fill_in_bypass(&row))
            TRY(add_row(reply, header, &row, why));
    }
    for (size_t i = 0; i < devices && asked == WIRE_REPORT; i++)
        TRY(add_tags(reply, header, pools[i], why));
    return SLUICE_OK;
}

bool answer_reply(reply_bytes *reply, const trim_tally *tally, wire_verb asked,
                  const failure *refusal) {
    wire_header header = {0};
    if (!ARRAY_RESERVE(reply, sizeof header))
        return false;
    reply->count = sizeof header;
    failure why;
    if (!refusal && add_rows(reply, &header, tally, asked, &why) != SLUICE_OK)
        refusal = &why;
    if (refusal) {
        header = (wire_header){.status = refusal->status};
        (void)snprintf(header.message, sizeof header.message, "%s", refusal->message);
        reply->count = sizeof header;
    }
    memcpy(header.version, WIRE_VERSION, sizeof header.version);
    (void)snprintf(header.command, sizeof header.command, "%s", program_invocation_short_name);
    script_name_find(header.script, sizeof header.script);
    memcpy(reply->items, &header, sizeof header);
    return true;
}
