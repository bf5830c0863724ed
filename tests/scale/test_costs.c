/* Costs grow no faster than the job. They are counted, and never timed. */
#include "scale.h"

#include "costly_jobs.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct costing {
    const char *job;
    uint64_t size;
    uint64_t cost;
} costing;

static void count_the_work(void *item) {
    costing *self = item;
    failure why;
    sluice_status status =
        run_costly_job(self->job, self->size, driver(), work_so_far, &self->cost, &why);
    CHECK(status == SLUICE_OK, "%s", why.message);
}

static uint64_t cost_of(const char *job, uint64_t size) {
    skip_unless_steps_are_counted();
    costing *run = shared_memory(sizeof *run);
    *run = (costing){job, size, 0};
    CHECK(passes_in_child(count_the_work, run), "the job failed at size %" PRIu64, size);
    printf("%s, size %" PRIu64 ": %" PRIu64 " steps and driver calls\n", job, size, run->cost);
    return run->cost;
}

/* A job that is already dear at the smaller size could hide its growth, so that has a bound too. */
static void check_that_it_is_linear(const char *job, uint64_t size, uint64_t most_an_item) {
    uint64_t once = cost_of(job, size);
    CHECK_LE(1, once);
    CHECK_LE(once, most_an_item * size);
    CHECK_LE(cost_of(job, 4 * size), 6 * once);
}

/* More items may bring a few more pages and regions, but are not visited themselves. */
static void check_that_it_is_flat(const char *job, uint64_t size) {
    uint64_t once = cost_of(job, size);
    CHECK_LE(cost_of(job, 4 * size), once + (3 * size / 100));
}

TEST(refilling_holes_is_linear, AT_SCALE, .backends = VMM, .bare = true) {
    check_that_it_is_linear("refill", 500, 1000);
}

TEST(freeing_behind_a_lagging_gpu_is_linear, AT_SCALE, .backends = VMM, .bare = true) {
    check_that_it_is_linear("lagging", 2500, 200);
}

TEST(evicting_one_entry_at_a_time_is_linear, AT_SCALE, .backends = VMM, .bare = true) {
    check_that_it_is_linear("evicting", 8192, 200);
}

TEST(tags_that_take_turns_are_linear, AT_SCALE, .backends = VMM, .bare = true) {
    check_that_it_is_linear("tags", 100, 5000);
}

TEST(an_expected_failure_does_not_visit_the_live_blocks, AT_SCALE, .backends = VMM, .bare = true) {
    check_that_it_is_flat("failing", 25000);
}

TEST(a_hit_does_not_visit_the_other_streams, AT_SCALE, .backends = VMM, .bare = true) {
    check_that_it_is_flat("streams", 1000);
}
