/* Seeded random calls at the product's defaults, on a card of real size, among tens of thousands of
 * live blocks. A neighbour comes and goes, and the driver may overstate its free memory.
 *
 *     random_tests VARIANT [FIRST_SEED [OPERATIONS [SEEDS]]]
 *
 * The operations that first gather the crowd come on top. */
#include "crowd.h"

#include <inttypes.h>
#include <stdio.h>

enum { DEFAULT_OPERATIONS = 40000, DEFAULT_SEEDS = 3, COUNTER_INTERVAL = 1024 };

/* Sizes from `least` to below 2^octaves times that, and how many of them one burst asks for. */
typedef struct size_class {
    size_t least;
    unsigned octaves;
    uint64_t most_at_once;
} size_class;

static const size_class classes[] = {
    {256, 8, 2000}, {64 * KIB, 4, 1000}, {MIB, 3, 600}, {8 * MIB, 4, 300}, {128 * MIB, 7, 6}};

static crowd world;

static uint64_t below(uint64_t bound) {
    return random_below(&world.state, bound);
}

static const size_class *any_class(void) {
    return &classes[below(COUNT_OF(classes))];
}

static size_t size_from(const size_class *class) {
    size_t magnitude = class->least << below(class->octaves);
    return below(4) == 0 ? magnitude : magnitude + below(magnitude);
}

static unsigned any_owner(void) {
    return (unsigned)below(CROWD_OWNERS);
}

static stream any_stream(void) {
    return world.streams[below(CROWD_STREAMS)];
}

/* Now and then another stream has used it too. */
static void free_member(size_t index) {
    if (below(8) == 0)
        block_use(world.members[index].block, any_stream());
    crowd_free(&world, index);
}

static void gather_the_crowd(void) {
    while (world.count < SMALLEST_CROWD &&
           crowd_request(&world, size_from(&classes[0]), any_owner(), any_stream()))
        continue;
}

/* Two classes take turns, so that freeing one leaves holes between the other's blocks. */
static void allocate_a_burst(void) {
    const size_class *pair[] = {any_class(), any_class()};
    unsigned owner = any_owner();
    stream s = any_stream();
    uint64_t count = 1 + below(2 * min_u64(pair[0]->most_at_once, pair[1]->most_at_once));
    for (uint64_t i = 0; i < count && crowd_request(&world, size_from(pair[i % 2]), owner, s); i++)
        continue;
}

static void free_much_of_a_class(void) {
    const size_class *class = any_class();
    uint64_t percent = 1 + below(class == &classes[0] ? 10 : 100);
    for (size_t i = world.count; i-- > 0;) {
        size_t size = world.members[i].block.size;
        if (size >= class->least && size < class->least << class->octaves && below(100) < percent)
            free_member(i);
    }
    gather_the_crowd();
}

static void replace_some(void) {
    for (uint64_t times = below(500); times > 0; times--) {
        size_t index = below(world.count);
        member old = world.members[index];
        free_member(index);
        if (!crowd_request(&world, (old.block.size / 2) + 1 + below(old.block.size), old.owner,
                           any_stream()))
            return;
    }
}

/* Asks for ever less, so that the last requests can only go into holes. */
static void fill_the_card(void) {
    unsigned owner = any_owner();
    for (size_t size = (4 * GIB) + below(4 * GIB); size > KIB; size /= 4 + below(28))
        for (int i = 0; i < 100 && crowd_request(&world, size, owner, any_stream()); i++)
            continue;
}

static void let_a_stream_lag(void) {
    hold(any_stream());
}

static void set_neighbour(uint64_t bytes) {
    CHECK(sim()->sluice_sim_neighbour(0, bytes), "the card has too little for the neighbour");
    world.neighbour = bytes;
}

static uint64_t bytes_not_held(void) {
    return running()->test->card - sim()->sluice_sim_held(0);
}

static void move_the_neighbour(void) {
    const uint64_t choices[] = {0, 0, below(bytes_not_held() + 1), bytes_not_held()};
    set_neighbour(choices[below(COUNT_OF(choices))]);
}

static void change_the_drivers_error(void) {
    sim()->sluice_sim_overstate_free(0, below(2) ? 0 : (2 * MIB) << below(11));
}

static void trim_some(void) {
    trim_on(0, below(sim()->sluice_sim_held(0) + 1), below(2) ? SLUICE_WAIT : 0);
}

static void let_a_moment_pass(void) {
    sim()->sluice_sim_advance(below(2 * SECOND));
}

/* Lets all work finish, and then time pass: half of the time in silence, and else with ten small
 * requests a second. Returns the most that may then be held if every free page has gone back. */
static uint64_t pass_quiet_time(uint64_t duration) {
    go_all();
    card_finish();
    unsigned owner = any_owner();
    stream s = any_stream();
    size_t size = size_from(&classes[below(2)]);
    bool trickles = below(2);
    uint64_t allowance = trickles ? 2 * LARGEST_PAGE : 0;
    for (uint64_t passed = 0; passed < duration; passed += 100 * MILLISECOND) {
        trickles = trickles && crowd_request(&world, size, owner, s);
        if (trickles)
            crowd_free(&world, world.count - 1);
        sim()->sluice_sim_advance(100 * MILLISECOND);
    }
    return bytes_of_busy_pages(&world) + allowance;
}

static void fall_idle(void) {
    uint64_t most = pass_quiet_time(DEFAULT_IDLE + SECOND);
    uint64_t held = sim()->sluice_sim_held(0);
    CHECK(held <= most, "%" PRIu64 " bytes of idle pages have not gone back", held - most);
}

static void let_the_neighbour_take_the_headroom(void) {
    set_neighbour(bytes_not_held());
    uint64_t most = pass_quiet_time(SECOND);
    uint64_t held = sim()->sluice_sim_held(0);
    size_t card_free = 0;
    CUDA(cuMemGetInfo_v2, (&card_free, NULL));
    CHECK(held <= most || card_free + (2 * LARGEST_PAGE) >= DEFAULT_HEADROOM,
          "%" PRIu64 " bytes of free pages are held, and the card has only %zu free", held - most,
          card_free);
    move_the_neighbour();
}

static const struct action {
    void (*act)(void);
    unsigned weight;
} actions[] = {
    {allocate_a_burst, 12},  {free_much_of_a_class, 10},
    {replace_some, 4},       {fill_the_card, 2},
    {let_a_stream_lag, 3},   {go_all, 2},
    {move_the_neighbour, 4}, {change_the_drivers_error, 2},
    {trim_some, 1},          {let_a_moment_pass, 2},
    {fall_idle, 2},          {let_the_neighbour_take_the_headroom, 1},
};

static void act(void) {
    uint64_t total_weight = 0;
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        total_weight += actions[i].weight;
    const struct action *chosen = actions;
    for (uint64_t draw = below(total_weight); draw >= chosen->weight; chosen++)
        draw -= chosen->weight;
    chosen->act();
}

typedef struct plan {
    uint64_t seed;
    uint64_t operations;
    uint64_t *operations_done; /* by all seeds */
} plan;

static void run_one_seed(void *argument) {
    const plan *run = argument;
    world.state = run->seed;
    check_counters_every(COUNTER_INTERVAL);
    sluice_expect_oom(1);
    for (size_t i = 0; i < CROWD_STREAMS; i++)
        world.streams[i] = stream_create_on(0, i > 0);
    gather_the_crowd();
    uint64_t last_step = steps_of_this_thread() + run->operations;
    while (steps_of_this_thread() < last_step)
        act();
    /* No seed passes without having met both judges. */
    set_neighbour(bytes_not_held() / 2);
    fill_the_card();
    CHECK_LE(1, world.refusals);
    free_much_of_a_class();
    fall_idle();
    *run->operations_done += steps_of_this_thread();
}

TEST(calls_in_a_crowd_with_the_defaults, .card = 80 * GIB, .defaults = true, .backends = VMM,
     .streams = MIXED, .bare = true) {
    plan run = {test_argument(0, 1), test_argument(1, DEFAULT_OPERATIONS),
                shared_memory(sizeof *run.operations_done)};
    bool seed_is_given = run.seed == test_argument(0, 0);
    uint64_t seeds = test_argument(2, seed_is_given || is_sanitized() ? 1 : DEFAULT_SEEDS);
    for (; seeds > 0; seeds--, run.seed++)
        CHECK(passes_in_child(run_one_seed, &run), "to repeat it: %s %s %" PRIu64 " %" PRIu64,
              test_program(), running()->name, run.seed, run.operations);
    printf("%" PRIu64 " operations\n", *run.operations_done);
}
