#include "memory/donors.h"

#include "base/size.h"

#include <stdatomic.h>
#include <string.h>

/* However well a neighbour says that it is getting on. */
#define LONGEST_ASKING (120 * SECOND)

#define MORE_THAN_ANY_CARD (16 * TIB)

/* A program that evicts or probes fails many times in a row, beside the same busy neighbour. */
#define BETWEEN_VAIN_WAITS (5 * SECOND)
static _Atomic uint64_t next_wait_for_quiet;

/* The neighbours' standings, summed up for one asker. */
typedef struct outlook {
    const remote *willing, *overdue; /* the best that is out of the way, and whose turn is over */
    standing of_willing, of_overdue;
    uint64_t offered;    /* by all that are out of the way */
    uint64_t quiet_soon; /* by those that have had no work since the asking began */
    uint64_t busy;       /* by all that are at work, those included */
    const remote *ahead, *in_turn, *leaver; /* one of each, if there is any */
    bool has_awaited, awaited_leaves;
    uint64_t seen, seen_of_awaited; /* sums of the figures that change as things get on */
    uint64_t asked_at;
    bool is_stale; /* the answers had to wait for one that is silent, and that is now skipped */
} outlook;

static bool is_named(const remote *self, const endpoint_name *name) {
    return strcmp(self->name.text, name->text) == 0;
}

/* Figures that change pass for progress, so those of nonsense must not be followed. */
static bool makes_sense(const wire_row *row) {
    const standing *told = &row->standing;
    return max_u64(row->held, max_u64(told->movable, told->leaving)) < MORE_THAN_ANY_CARD &&
           told->turn_left <= (int64_t)LONGEST_TURN;
}

/* Of those that are out of the way, the one that is least likely to want its pages soon. */
static bool is_better_donor(const standing *self, const standing *other) {
    if ((self->ticket == NO_TICKET) != (other->ticket == NO_TICKET))
        return self->ticket == NO_TICKET;
    return self->ticket == NO_TICKET ? self->quiet_for > other->quiet_for
                                     : self->ticket > other->ticket;
}

static void add_offer(outlook *self, const remote *who, standing told, const asking *state) {
    if (standing_is_out_of_the_way(&told, state->ticket)) {
        self->offered += told.movable;
        if (!self->willing || is_better_donor(&told, &self->of_willing)) {
            self->willing = who;
            self->of_willing = told;
        }
    } else if (told.ticket == NO_TICKET) {
        self->busy += told.movable;
        self->quiet_soon += told.quiet_for >= clock_now() - state->began_at ? told.movable : 0;
        self->in_turn = told.turn_left > 0 ? who : self->in_turn;
        if (told.turn_left <= 0 &&
            (!self->overdue || told.turn_left < self->of_overdue.turn_left)) {
            self->overdue = who;
            self->of_overdue = told;
        }
    }
}

static outlook sum_up(const remote_list *asked, const card_id *card, const asking *state) {
    outlook found = {0};
    for (size_t i = 0; i < asked->all.count; i++) {
        const remote *each = &asked->all.items[i];
        const wire_row *row = lender_row(each, card);
        if (!row || is_named(each, &state->refuser) || !makes_sense(row))
            continue;
        standing told = row->standing;
        uint64_t seen = told.leaving + (told.turn_left > 0 ? (uint64_t)told.turn_left : 0) +
                        (told.ticket != NO_TICKET ? told.ticket + row->held : 0);
        found.seen += seen;
        if (is_named(each, &state->awaited)) {
            found.has_awaited = true;
            found.seen_of_awaited = seen;
            found.awaited_leaves = told.leaving > 0;
        }
        found.leaver = told.leaving ? each : found.leaver;
        found.ahead = standing_is_ahead_of(&told, state->ticket) ? each : found.ahead;
        if (told.movable)
            add_offer(&found, each, told, state);
    }
    return found;
}

static outlook survey(const control_choice *control, card_want want, asking *state,
                      remote_list *asked) {
    uint64_t asked_at = clock_now();
    state->began_at = state->began_at ? state->began_at : asked_at;
    want.bytes = 0;
    lenders_put(control, wire_write_aside(want, NO_TICKET).text, NULL, asked);
    outlook found = sum_up(asked, &want.card, state);
    found.asked_at = asked_at;
    found.is_stale = clock_now() - asked_at >= PATIENCE_WITH_LENDERS;
    return found;
}

static bool is_worth_a_turn(const outlook *found, card_want want, const asking *state) {
    return state->ticket != NO_TICKET &&
           min_u64(want.bytes, found->busy) > state->least_worth_a_turn;
}

/* One that is ahead may itself be waiting for any of the others. The time that a slow neighbour has
 * added to the survey is not held against one that answered at its start. */
static bool is_stuck(const outlook *found, card_want want, asking *state) {
    uint64_t seen = found->ahead ? found->seen : found->seen_of_awaited;
    if (!state->progress_at || seen != state->last_seen || want.bytes < state->least_wanted) {
        state->least_wanted =
            state->progress_at ? min_u64(state->least_wanted, want.bytes) : want.bytes;
        state->progress_at = clock_now();
    }
    state->last_seen = seen;
    return excess(found->asked_at, state->progress_at) > PATIENCE_WITH_LENDERS;
}

static donor_news wait_for(const remote *who, donor_news news, asking *state) {
    state->awaited = who->name;
    return news;
}

static void place_order(const control_choice *control, card_want want, const remote *donor,
                        asking *state) {
    remote_list asked;
    lenders_put(control, wire_write_aside(want, state->ticket).text, donor, &asked);
    remotes_free(&asked);
    state->awaits_donor = true;
}

/* For a request that would otherwise fail: a neighbour that has just finished its work is given the
 * time to be seen idle. */
static bool waits_for_quiet(const outlook *found, uint64_t needed, const asking *state) {
    uint64_t now = clock_now();
    if (found->offered + found->quiet_soon >= needed)
        return state->began_at >= atomic_load(&next_wait_for_quiet);
    if (now - state->began_at > 5 * BETWEEN_ROUNDS)
        atomic_store(&next_wait_for_quiet, now + BETWEEN_VAIN_WAITS);
    return false;
}

/* With none of the caller's own orders under way. */
static donor_news choose(const control_choice *control, card_want want, const outlook *found,
                         asking *state) {
    uint64_t needed = excess(want.bytes, want.optional);
    if (found->offered < needed) { /* nobody is disturbed for a request that fails anyway */
        if (waits_for_quiet(found, needed, state))
            return ROOM_IS_COMING;
        return found->leaver ? wait_for(found->leaver, ROOM_IS_COMING, state) : NOBODY_GIVES_WAY;
    }
    bool takes_turns = is_worth_a_turn(found, want, state);
    const remote *donor = found->willing ? found->willing : takes_turns ? found->overdue : NULL;
    /* Free pages come first. But one whose turn has just begun would lend those of its loop, which
     * have rested while it waited. */
    if ((donor || state->is_coming_back) && !state->lending_ends && !found->in_turn) {
        (void)lenders_ask(control, want, state);
        state->progress_at = 0;
        return ROOM_IS_COMING;
    }
    if (donor)
        place_order(control, want, donor, state);
    if (donor || found->leaver)
        return wait_for(donor ? donor : found->leaver, ROOM_IS_COMING, state);
    return takes_turns && found->in_turn ? wait_for(found->in_turn, A_TURN_IS_RUNNING, state)
                                         : NOBODY_GIVES_WAY;
}

static void stop_awaiting(asking *state) {
    state->awaited = (endpoint_name){0};
    state->awaits_donor = false;
    state->progress_at = 0;
}

/* A process that ends stops answering some time before the driver has its memory back. */
static bool awaited_has_ended(const outlook *found, const asking *state) {
    return state->awaited.text[0] && !found->has_awaited;
}

static donor_news decide(const control_choice *control, card_want want, const outlook *found,
                         asking *state) {
    if (found->is_stale && !found->has_awaited) /* it is the silent one, and has had its time */
        stop_awaiting(state);
    bool is_in_vain = is_stuck(found, want, state);
    if (is_in_vain && state->awaited.text[0] && !state->refuser.text[0]) {
        state->refuser = state->awaited; /* the others get their chance */
        stop_awaiting(state);
        return ROOM_IS_COMING;
    }
    state->is_over = is_in_vain || clock_now() - state->began_at > LONGEST_ASKING;
    if (state->is_over)
        return NOBODY_GIVES_WAY;
    if (found->ahead)
        return wait_for(found->ahead, ANOTHER_IS_AHEAD, state);
    if (found->is_stale)
        return ROOM_IS_COMING;
    if (state->awaits_donor) {
        /* `want` was measured before its last pages went, so the next order waits a round. */
        state->awaits_donor = found->awaited_leaves;
        return ROOM_IS_COMING;
    }
    if (!want.bytes)
        return NOBODY_GIVES_WAY;
    donor_news news = choose(control, want, found, state);
    return news == NOBODY_GIVES_WAY && awaited_has_ended(found, state) ? ROOM_IS_COMING : news;
}

donor_news donors_ask(const control_choice *control, card_want want, asking *state) {
    if (state->is_over)
        return NOBODY_GIVES_WAY;
    remote_list asked;
    outlook found = survey(control, want, state, &asked);
    donor_news news = decide(control, want, &found, state);
    remotes_free(&asked);
    return news;
}

donor_prospect donors_look(const control_choice *control, card_want want, asking state) {
    remote_list asked;
    outlook found = survey(control, want, &state, &asked);
    remotes_free(&asked);
    return (donor_prospect){found.offered || found.busy || found.ahead || found.leaver,
                            found.offered || is_worth_a_turn(&found, want, &state)};
}

bool ask_lenders_then_donors(const control_choice *control, card_want want, asking *state) {
    if (lenders_ask(control, want, state))
        return true;
    if (!state->has_met_movable || donors_ask(control, want, state) == NOBODY_GIVES_WAY)
        return false;
    clock_sleep(BETWEEN_ROUNDS);
    return true;
}
