#include "process/mover.h"

#include "base/log.h"
#include "base/thread.h"
#include "pool/aside.h"
#include "pool/heat.h"
#include "pool/rebalance.h"
#include "process/turns.h"
#include "process/turnstile.h"

#include <stdatomic.h>

#define BETWEEN_LOOKS (50 * MILLISECOND)

/* A sample lasts for whole steps. One that finds none is cut off once the program has been
 * launching for so long, and the next gets twice the time. */
#define FIRST_CUT_OFF (8 * SECOND)
#define LAST_CUT_OFF (128 * SECOND)

/* A few launches on the same blocks look like a loop too. So it lasts for this long, and has either
 * this many uses or the program launching all the while. */
#define SHORTEST_SAMPLE (300 * MILLISECOND)
enum { FEWEST_USES = 256 };

/* Steps are slowest while the hottest pages are on the host, so those do not wait for its end. */
#define BETWEEN_EARLY_TRADES (500 * MILLISECOND)

/* Sampling slows the launches, so it rests for ever longer. But the first sample may be of one
 * oversized batch, so another follows at once. So does one more after a trade, since kernels are
 * timed only once their pages are on the card. */
enum { SAMPLES_WITHOUT_REST = 3 };
#define SHORTEST_REST (2 * SECOND)
#define LONGEST_REST (64 * SECOND)

/* A sample can take a part of a step for the whole, and then counts equal pages unequally each
 * time. So once this many have led to close trades, only a clear difference leads to another. */
enum { MOST_SAMPLES_WITH_CLOSE_TRADES = 4 };

/* A program with no work has no steps to be seen to fit, and its free pages may never be released:
 * under a reservation, or with `idle=never`. */
#define QUIET_TO_COME_BACK (10 * SECOND)

/* A job that soon spills again after all its pages came back has phases, and does not fit. It must
 * then be seen to fit for twice as many steps. */
#define SOON (60 * SECOND)

/* A gate that does not close has held the program up for nothing, so the program then runs for at
 * least as long before the next try. */
#define SHORTEST_RETREAT (250 * MILLISECOND)
#define LONGEST_RETREAT (64 * SECOND)

#define PATIENCE_AT_EXIT (5 * SECOND)

/* What one pool's past tells of whether it has shrunk for good. It outlasts the thread. */
typedef struct homecomings {
    uint64_t last_at;
    unsigned doubts;
} homecomings;

static struct {
    _Atomic(const gate_calls *) gate;
    atomic_bool is_running, is_stopping;
    bool has_told;                 /* of live pages that stay put; the tick's alone */
    homecomings past[MAX_DEVICES]; /* the thread's alone */
} mover;

/* The thread's own, for one pool. All but the first three are zero while the pool needs nothing. */
typedef struct schedule {
    pool *pool;
    const gate_calls *gate;
    homecomings *past;
    bool is_sampling;
    bool has_sampled;        /* for long enough that it is the cold pages that would leave */
    bool is_blind;           /* in this sample, some work has used memory unseen */
    bool has_traded_closely; /* since the last sample ended */
    move_aim aim;            /* it stays for as long as pages move for it */
    unsigned samples, samples_with_close_trades;
    uint64_t began_at, busy_for, cut_off, uses; /* of this sample */
    uint64_t next_early_trade, uses_at_early_trade;
    uint64_t uses_a_step;      /* in the last sample that did not fit */
    uint64_t uses_that_fitted; /* since then */
    uint64_t rest, rest_ends;
    uint64_t retreat, retreat_ends;
    uint64_t quiet_rest, quiet_rest_ends;
    uint64_t spilled, most_spilled;
} schedule;

void mover_set_gate(const gate_calls *gate) {
    turnstile_note_work(); /* a program that has only just begun is not idle */
    atomic_store(&mover.gate, gate);
}

static bool is_wanted(_Atomic(pool *) const *pools, uint64_t *spilled) {
    bool any = turns_have_orders();
    *spilled = 0;
    for (pool *each; (each = atomic_load(pools)); pools++) {
        uint64_t bytes = 0;
        any |= pool_may_need_rebalancing(each, &bytes);
        *spilled += bytes;
    }
    return any;
}

static void rebalance(schedule *self) {
    uint64_t began = clock_now();
    if (!self->has_sampled || began < self->retreat_ends)
        return;
    rebalancing outcome = pool_rebalance(self->pool, self->gate, self->aim);
    if (outcome == PAGES_COULD_NOT_MOVE) {
        uint64_t least = max_u64(clock_now() - began, SHORTEST_RETREAT);
        self->retreat = doubled_within(self->retreat, least, LONGEST_RETREAT);
        self->retreat_ends = clock_now() + self->retreat;
    } else if (outcome == PAGES_HAVE_MOVED) {
        self->retreat = 0;
        self->has_traded_closely |= self->aim == TRADE_BY_WHOLE_STEPS;
        if (self->aim == TRADE_THE_HOTTEST) /* the job has changed */
            self->samples_with_close_trades = 0;
        if (self->aim == TRADE_BY_WHOLE_STEPS && self->samples < SAMPLES_WITHOUT_REST)
            self->rest = self->rest_ends = 0;
        (void)pool_may_need_rebalancing(self->pool, &self->spilled);
    } else {
        self->aim = KEEP_TO_THE_ROOM;
    }
}

static void begin_sample(schedule *self) {
    pool_begin_sample(self->pool);
    self->is_sampling = true;
    self->is_blind = false;
    self->began_at = clock_now();
    self->busy_for = self->uses = self->uses_at_early_trade = 0;
    self->cut_off = max_u64(self->cut_off, FIRST_CUT_OFF);
    self->next_early_trade = self->began_at + BETWEEN_EARLY_TRADES;
    self->aim = KEEP_TO_THE_ROOM;
}

static bool has_shrunk(schedule *self, sample_progress ended) {
    homecomings *past = self->past;
    uint64_t now = clock_now();
    if (now - past->last_at > SOON << past->doubts)
        past->doubts = 0;
    bool has_fitted = pool_has_fitted_in_sample(self->pool);
    if (!has_fitted || !self->uses_a_step)
        self->uses_a_step = ended.uses_a_step;
    self->uses_that_fitted = has_fitted ? self->uses_that_fitted + ended.uses : 0;
    if (self->uses_that_fitted <= self->uses_a_step << past->doubts)
        return false;
    self->uses_that_fitted = 0;
    *past = (homecomings){now, past->doubts + 1};
    return true;
}

static void end_sample(schedule *self, sample_progress ended) {
    self->is_sampling = false;
    self->has_sampled = true;
    self->samples_with_close_trades += self->has_traded_closely;
    self->has_traded_closely = false;
    bool has_settled = self->samples_with_close_trades >= MOST_SAMPLES_WITH_CLOSE_TRADES;
    self->aim = has_settled ? TRADE_THE_HOTTEST : TRADE_BY_WHOLE_STEPS;
    if (self->is_blind)
        self->aim = KEEP_TO_THE_ROOM;
    if (has_shrunk(self, ended))
        self->aim = BRING_ALL_BACK;
    self->rest = ++self->samples == 1 ? 0 : doubled_within(self->rest, SHORTEST_REST, LONGEST_REST);
    self->rest_ends = clock_now() + self->rest;
}

static void follow_sample(schedule *self, bool has_grown) {
    uint64_t now = clock_now();
    uint64_t length = self->uses < FEWEST_USES ? self->busy_for : now - self->began_at;
    sample_ending ending = length < SHORTEST_SAMPLE ? LET_IT_RUN : END_AFTER_A_STEP;
    if (self->busy_for >= self->cut_off) {
        ending = END_NOW;
        self->cut_off = min_u64(2 * self->cut_off, LAST_CUT_OFF);
    }
    sample_progress progress = pool_follow_sample(self->pool, ending);
    self->busy_for += progress.uses != self->uses ? BETWEEN_LOOKS : 0;
    self->uses = progress.uses;
    if (!progress.is_open) {
        end_sample(self, progress);
    } else if (now >= self->next_early_trade || (has_grown && self->has_sampled)) {
        self->has_sampled = true;
        self->next_early_trade = now + BETWEEN_EARLY_TRADES;
        if (!self->is_blind && self->uses != self->uses_at_early_trade)
            self->aim = TRADE_THE_HOTTEST;
        self->uses_at_early_trade = self->uses;
    }
}

/* Long work on a stream that the pool does not know looks quiet too, and closing the gate beside it
 * holds the program up. So the tries grow rarer. */
static void bring_back_if_quiet(schedule *self) {
    if (!self->spilled || turnstile_quiet_for() < QUIET_TO_COME_BACK ||
        clock_now() < self->quiet_rest_ends)
        return;
    if (!pool_make_offer(self->pool).is_busy &&
        pool_rebalance(self->pool, self->gate, BRING_ALL_BACK) == PAGES_HAVE_MOVED)
        return;
    self->quiet_rest = doubled_within(self->quiet_rest, QUIET_TO_COME_BACK, LONGEST_REST);
    self->quiet_rest_ends = clock_now() + self->quiet_rest;
}

/* Returns whether the pool needs more looks. */
static bool look_after(schedule *self) {
    uint64_t spilled = 0;
    if (!pool_may_need_rebalancing(self->pool, &spilled)) {
        if (self->began_at)
            pool_forget_heat(self->pool);
        *self = (schedule){self->pool, self->gate, .past = self->past};
        return false;
    }
    if (pool_stays_aside(self->pool))
        return true;
    bool has_grown = spilled > self->spilled;
    self->spilled = spilled;
    if (spilled > self->most_spilled) {
        self->most_spilled = spilled;
        self->samples = self->samples_with_close_trades = 0;
    }
    if (has_grown && self->aim == BRING_ALL_BACK) /* it does not fit after all */
        self->aim = KEEP_TO_THE_ROOM;
    if (self->is_sampling) {
        follow_sample(self, has_grown);
    } else if (has_grown && self->has_sampled && !self->is_blind) {
        /* The newest pages are usually hot, and the last sample tells. */
        self->aim = TRADE_BY_WHOLE_STEPS;
        self->rest_ends = 0;
    } else if (self->aim == KEEP_TO_THE_ROOM && (has_grown || clock_now() >= self->rest_ends)) {
        begin_sample(self);
    }
    rebalance(self);
    bring_back_if_quiet(self);
    return true;
}

/* The exit waits only so long, so no move begins once it does. */
static bool close_unless_stopping(void) {
    return !atomic_load(&mover.is_stopping) && atomic_load(&mover.gate)->close();
}

/* Returns whether any pool needs more looks. */
static bool look_after_all(_Atomic(pool *) const *pools, const gate_calls *gate,
                           schedule *schedules) {
    bool is_blind = gate->has_missed_a_use();
    bool is_sampling = false;
    bool is_needed = false;
    pool *each = NULL;
    for (size_t i = 0; !atomic_load(&mover.is_stopping) && (each = atomic_load(&pools[i])); i++) {
        schedule *own = &schedules[i];
        if (!own->pool)
            *own = (schedule){each, gate, .past = &mover.past[i]};
        own->is_blind |= is_blind;
        is_needed |= look_after(own);
        is_sampling |= own->is_sampling;
    }
    gate->sample(is_sampling);
    return is_needed;
}

static void *run(void *argument) {
    _Atomic(pool *) const *pools = argument;
    gate_calls gate = *atomic_load(&mover.gate);
    gate.close = close_unless_stopping;
    schedule schedules[MAX_DEVICES] = {0};
    while (!atomic_load(&mover.is_stopping) && gate.sees_all()) {
        uint64_t nap = BETWEEN_LOOKS;
        if (!turns_go_on(pools, &gate, &nap) && !look_after_all(pools, &gate, schedules) &&
            !turns_have_orders())
            break;
        turnstile_nap(nap);
    }
    gate.sample(false);
    turns_end(pools);
    atomic_store(&mover.is_running, false);
    return NULL;
}

/* Why live pages cannot move, or NULL. */
static const char *find_obstacle(bool checks_blocks) {
    const gate_calls *gate = atomic_load(&mover.gate);
    if (checks_blocks) /* its fills go round the gate */
        return "since `check` is set";
    if (!gate)
        return "as they can move only under `sluice run --spill`, which is faster";
    return gate->sees_all() ? NULL : "since some of the program's calls to CUDA cannot be seen";
}

bool mover_can_move(bool checks_blocks) {
    return !atomic_load(&mover.is_stopping) && !find_obstacle(checks_blocks);
}

bool mover_start_if_wanted(_Atomic(pool *) const *pools, bool checks_blocks) {
    uint64_t spilled = 0;
    if (mover.has_told || atomic_load(&mover.is_stopping) || !is_wanted(pools, &spilled))
        return false;
    const char *obstacle = find_obstacle(checks_blocks);
    if (obstacle) {
        mover.has_told = spilled > 0;
        if (mover.has_told)
            log_message(SLUICE_LOG_WARN, "the newest blocks spill, and live pages stay put, %s",
                        obstacle);
        return false;
    }
    if (!atomic_exchange(&mover.is_running, true) &&
        thread_start_detached("sluice-mover", run, (void *)pools) != 0)
        atomic_store(&mover.is_running, false);
    return true;
}

bool mover_is_stopping(void) {
    return atomic_load(&mover.is_stopping);
}

void mover_stop(void) {
    atomic_store(&mover.is_stopping, true);
    turnstile_ring();
    uint64_t deadline = clock_now() + PATIENCE_AT_EXIT;
    while (atomic_load(&mover.is_running) && clock_now() < deadline)
        clock_sleep(MILLISECOND);
}
