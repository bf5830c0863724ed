#include "process/turns.h"

#include "memory/donors.h"
#include "pool/aside.h"
#include "pool/rebalance.h"
#include "process/turnstile.h"

#include <stdatomic.h>
#include <time.h>

/* The asker sees progress after each, even while the host pages are still to be made. */
#define BYTES_SENT_AT_ONCE (512 * MIB)
#define BETWEEN_SENDINGS (200 * MICROSECOND) /* so that the background thread can answer */

/* A busy process's turn is not over until its queued work is, which the gate waits so long for. */
#define LONGEST_DRAIN (8 * SECOND)

/* A request for new memory has no ticket to keep its place by, so it is left this long to take the
 * room that was made for it. */
#define TIME_TO_TAKE_ROOM (250 * MILLISECOND)

/* A turn lasts this many times as long as its pages took to come back. */
enum { TURN_TO_COPYING = 10 };
#define SHORTEST_TURN SECOND

/* With less than this part of a job on the host, it runs beside a busy neighbour instead. */
enum { PARTS_OF_A_JOB_TO_A_SMALL_SHORTFALL = 16 };

#define BETWEEN_LOOKS_AT_A_TURN (50 * MILLISECOND)
#define BETWEEN_LOOKS_FOR_DONORS SECOND

/* Pages also fail to move for a moment: when another process takes the room first, or when the
 * program moves or releases the chosen ones before the gate has closed. */
#define PATIENCE_WITH_OWN_PAGES (250 * MILLISECOND)

/* What fails has held up two programs for nothing, so it is tried ever more rarely. */
#define LONGEST_RETREAT (64 * SECOND)

/* What the background thread shares with the mover. Only the former adds to `leaving`. */
static struct {
    _Atomic uint64_t leaving[SETTINGS_MAX_DEVICES];
    _Atomic uint64_t ticket, turn_ends, gives_nothing_until;
} told;

/* Of one wait, at one of the pools. */
typedef struct wait_at_pool {
    size_t place; /* in the list of pools */
    asking asking;
    bool may_take_room, has_heard_the_last;
    uint64_t failing_since;
} wait_at_pool;

/* The mover's alone. It outlasts the thread. */
static struct {
    bool is_sending;
    uint64_t sent_at, sending_fails_since;
    wait_at_pool wait;
    uint64_t copied_for; /* in this wait */
    bool has_failed;     /* the same */
    uint64_t next_look;
    bool was_quiet; /* at the last look */
    uint64_t retreat_from_sending, retreat_from_waiting;
} own;

static _Atomic uint64_t *leaving_from(const pool *the_pool) {
    return &told.leaving[pool_card(the_pool)->ordinal];
}

static uint64_t retreat(uint64_t *length) {
    *length = doubled_within(*length, 2 * SECOND, LONGEST_RETREAT);
    return clock_now() + *length;
}

/* ---- On the background thread ---- */

standing turns_standing(pool *the_pool) {
    pool_offer offer = pool_make_offer(the_pool);
    if (offer.is_busy)
        turnstile_note_work();
    uint64_t now = clock_now();
    uint64_t leaving = atomic_load(leaving_from(the_pool));
    bool gives = now >= atomic_load(&told.gives_nothing_until);
    return (standing){gives ? excess(offer.movable, leaving) : 0, leaving,
                      atomic_load(&told.ticket), turnstile_quiet_for(),
                      (int64_t)atomic_load(&told.turn_ends) - (int64_t)now};
}

void turns_take_order(pool *the_pool, uint64_t bytes, uint64_t ticket) {
    standing mine = turns_standing(the_pool);
    if (!standing_gives_way_to(&mine, ticket))
        return;
    atomic_fetch_add(leaving_from(the_pool), min_u64(bytes, mine.movable));
    turnstile_ring();
}

bool turns_have_orders(void) {
    for (size_t device = 0; device < SETTINGS_MAX_DEVICES; device++)
        if (atomic_load(&told.leaving[device]))
            return true;
    return false;
}

bool turns_is_waiting(void) {
    return atomic_load(&told.ticket) != NO_TICKET;
}

/* ---- Stepping aside ---- */

/* An order is carried out to its end although work comes meanwhile, as the asker counts on it.
 * Returns the nap. */
static uint64_t send_some(pool *the_pool, const gate_calls *gate) {
    uint64_t began = own.sending_fails_since ? own.sending_fails_since : clock_now();
    _Atomic uint64_t *leaving = leaving_from(the_pool);
    uint64_t turn_ends = min_u64(atomic_load(&told.turn_ends), clock_now());
    if (!own.is_sending && turnstile_quiet_for() < QUIET_TO_STEP_ASIDE)
        atomic_store(&told.turn_ends, clock_now() + LONGEST_DRAIN);
    turnstile_close();
    uint64_t wanted = atomic_load(leaving);
    uint64_t sent = pool_send_out(the_pool, gate, min_u64(wanted, BYTES_SENT_AT_ONCE));
    atomic_store(&told.turn_ends, turn_ends);
    own.is_sending = sent > 0;
    bool tries_again = !sent && clock_now() - began < PATIENCE_WITH_OWN_PAGES;
    own.sending_fails_since = tries_again ? began : 0;
    if (tries_again)
        return BETWEEN_ROUNDS;
    if (sent) {
        own.sent_at = clock_now();
        own.retreat_from_sending = 0;
        own.wait = (wait_at_pool){0};
        atomic_fetch_sub(leaving, min_u64(sent, wanted));
    } else {
        atomic_store(&told.gives_nothing_until, retreat(&own.retreat_from_sending));
        atomic_store(leaving, 0);
    }
    return BETWEEN_SENDINGS;
}

/* ---- Waiting for a turn ---- */

static uint64_t new_ticket(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static card_want want_of(pool *the_pool, uint64_t ticket, asking *state) {
    pool_shortfall found = pool_find_shortfall(the_pool);
    state->ticket = ticket;
    state->least_worth_a_turn = found.size / PARTS_OF_A_JOB_TO_A_SMALL_SHORTFALL;
    state->is_coming_back = pool_is_aside(the_pool);
    return (card_want){pool_card(the_pool)->id, found.lacking, .optional = found.lacking};
}

static rebalancing take_room(pool *the_pool, const gate_calls *gate) {
    wait_at_pool *wait = &own.wait;
    uint64_t began = clock_now();
    rebalancing outcome = pool_rebalance(the_pool, gate, COME_BACK);
    own.copied_for += outcome == PAGES_HAVE_MOVED ? clock_now() - began : 0;
    if (outcome != PAGES_COULD_NOT_MOVE)
        wait->failing_since = 0;
    else if (!wait->failing_since)
        wait->failing_since = began;
    return outcome;
}

/* Returns whether more may come of it. */
static bool wait_at(pool *the_pool, const gate_calls *gate, uint64_t *nap) {
    wait_at_pool *wait = &own.wait;
    rebalancing outcome = wait->may_take_room ? take_room(the_pool, gate) : NOTHING_TO_MOVE;
    if (outcome == PAGES_COULD_NOT_MOVE) {
        *nap = BETWEEN_ROUNDS;
        bool gives_up = clock_now() - wait->failing_since > PATIENCE_WITH_OWN_PAGES;
        own.has_failed |= gives_up;
        return !gives_up;
    }
    if (outcome == PAGES_HAVE_MOVED) {
        wait->has_heard_the_last = false;
        return true;
    }
    card_want want = want_of(the_pool, atomic_load(&told.ticket), &wait->asking);
    /* Room that this process has just made may be that of one who is ahead. */
    bool must_ask = want.bytes || (!wait->may_take_room && clock_now() < own.sent_at + SECOND);
    donor_news news =
        must_ask ? donors_ask(pool_control(the_pool), want, &wait->asking) : NOBODY_GIVES_WAY;
    own.has_failed |= wait->asking.is_over;
    wait->may_take_room = news != ANOTHER_IS_AHEAD;
    if (news != NOBODY_GIVES_WAY)
        *nap = news == ROOM_IS_COMING ? BETWEEN_ROUNDS : BETWEEN_LOOKS_AT_A_TURN;
    /* Room may have come since it last looked, so it looks once more. */
    bool is_done = news == NOBODY_GIVES_WAY && wait->has_heard_the_last;
    wait->has_heard_the_last = news == NOBODY_GIVES_WAY;
    return !is_done;
}

static void begin_waiting(void) {
    own.wait = (wait_at_pool){0};
    own.copied_for = 0;
    own.has_failed = false;
    atomic_store(&told.ticket, new_ticket());
}

static void end_waiting(_Atomic(pool *) const *pools) {
    uint64_t now = clock_now();
    uint64_t turn = min_u64(max_u64(TURN_TO_COPYING * own.copied_for, SHORTEST_TURN), LONGEST_TURN);
    if (own.copied_for)
        atomic_store(&told.turn_ends, now + turn);
    own.retreat_from_waiting = own.has_failed ? own.retreat_from_waiting : 0;
    own.next_look =
        own.has_failed ? retreat(&own.retreat_from_waiting) : now + BETWEEN_LOOKS_FOR_DONORS;
    own.was_quiet = false;
    turns_end(pools);
}

static void go_on_waiting(_Atomic(pool *) const *pools, const gate_calls *gate, uint64_t *nap) {
    turnstile_close();
    *nap = excess(own.sent_at + TIME_TO_TAKE_ROOM, clock_now());
    if (*nap)
        return;
    pool *next = atomic_load(&pools[own.wait.place]);
    if (!next)
        end_waiting(pools);
    else if (!wait_at(next, gate, nap))
        own.wait = (wait_at_pool){.place = own.wait.place + 1};
}

/* For a process that has spilled because its neighbours were busy. If it is at work, it waits as
 * soon as one would step aside. If it is not, its next work will. */
static bool should_wait_now(_Atomic(pool *) const *pools) {
    bool is_quiet = turnstile_quiet_for() >= QUIET_TO_STEP_ASIDE;
    if (clock_now() < own.next_look || (is_quiet && own.was_quiet))
        return false;
    own.was_quiet = is_quiet;
    own.next_look = clock_now() + BETWEEN_LOOKS_FOR_DONORS;
    for (pool *each; (each = atomic_load(pools)); pools++) {
        asking state = {0};
        card_want want = want_of(each, new_ticket(), &state);
        if (!want.bytes || state.is_coming_back)
            continue;
        donor_prospect found = donors_look(pool_control(each), want, state);
        if (is_quiet && found.any_could)
            turnstile_close();
        if (!is_quiet && found.any_would)
            return true;
    }
    return false;
}

bool turns_go_on(_Atomic(pool *) const *pools, const gate_calls *gate, uint64_t *nap) {
    pool *each = NULL;
    for (size_t i = 0; (each = atomic_load(&pools[i])); i++) {
        if (atomic_load(leaving_from(each))) {
            *nap = send_some(each, gate);
            return true;
        }
    }
    own.is_sending = false;
    if (!turns_is_waiting()) {
        if (!turnstile_is_wanted() && !should_wait_now(pools))
            return false;
        begin_waiting();
    }
    go_on_waiting(pools, gate, nap);
    return true;
}

void turns_end(_Atomic(pool *) const *pools) {
    for (pool *each; (each = atomic_load(pools)); pools++)
        pool_end_aside(each);
    atomic_store(&told.ticket, NO_TICKET);
    turnstile_open();
}
