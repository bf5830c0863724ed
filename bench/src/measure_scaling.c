/* How time per call and host memory depend on the number of live blocks. */
#include "measure.h"

#include "base/clock.h"
#include "base/size.h"
#include "random.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LIVE_BLOCKS = 100000000, HOT_BLOCKS = 1000, ROUNDS = 5, REPLACEMENTS = 50000 };

typedef struct population {
    const allocator *subject;
    sluice_stream stream;
    void **blocks;
    uint32_t count;
    uint64_t random;
} population;

static sluice_status read_resident_bytes(uint64_t *bytes, failure *why) {
    static const char label[] = "VmRSS:";
    FILE *file = fopen("/proc/self/status", "re");
    char line[256];
    *bytes = 0;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, label, sizeof label - 1) == 0)
            *bytes = strtoull(line + sizeof label - 1, NULL, 10) * KIB;
    if (file)
        (void)fclose(file);
    return *bytes ? SLUICE_OK : FAIL(why, SLUICE_UNSUPPORTED, "/proc/self/status has no VmRSS");
}

static int alloc_at(population *live, size_t index) {
    const pass_allocator *calls = &live->subject->calls;
    size_t size = random_small_size(&live->random);
    return calls->alloc(calls->context, &live->blocks[index], size, live->stream);
}

static int free_at(population *live, size_t index) {
    const pass_allocator *calls = &live->subject->calls;
    return calls->free(calls->context, live->blocks[index], live->stream);
}

static sluice_status for_each_block(population *live, int (*step)(population *, size_t),
                                    failure *why) {
    for (size_t i = 0; i < live->count; i++)
        TRY(allocator_check(live->subject, step(live, i), why));
    return SLUICE_OK;
}

/* Replaces random blocks out of `among`, which are spread evenly over all the live ones. */
static sluice_status replace(population *live, uint32_t among, uint64_t times, failure *why) {
    size_t stride = live->count / among;
    for (uint64_t i = 0; i < times; i++) {
        size_t index = random_below(&live->random, among) * stride;
        TRY(allocator_check(live->subject, free_at(live, index), why));
        TRY(allocator_check(live->subject, alloc_at(live, index), why));
    }
    return SLUICE_OK;
}

static sluice_status time_replacing(population *live, uint32_t among, const char *name,
                                    failure *why) {
    TRY(replace(live, among, max_u64(among, REPLACEMENTS), why));
    uint64_t ns[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t began = clock_now();
        TRY(replace(live, among, REPLACEMENTS, why));
        ns[round] = clock_now() - began;
    }
    print_figure(name, median_u64(ns, ROUNDS));
    return SLUICE_OK;
}

static sluice_status print_growth(const char *name, uint64_t resident_at_start, failure *why) {
    uint64_t resident = 0;
    TRY(read_resident_bytes(&resident, why));
    print_figure(name, excess(resident, resident_at_start));
    return SLUICE_OK;
}

/* Leaves out of the count both the array of blocks and what the allocator spends only once. */
static sluice_status read_baseline(population *live, uint64_t *resident, failure *why) {
    explicit_bzero((void *)live->blocks, live->count * sizeof *live->blocks);
    TRY(allocator_check(live->subject, alloc_at(live, 0), why));
    TRY(allocator_check(live->subject, free_at(live, 0), why));
    print_figure("live_blocks", live->count);
    print_figure("calls", (uint64_t)2 * REPLACEMENTS);
    return read_resident_bytes(resident, why);
}

static sluice_status measure(population *live, failure *why) {
    uint64_t resident = 0;
    TRY(read_baseline(live, &resident, why));
    TRY(for_each_block(live, alloc_at, why));
    TRY(print_growth("host_bytes_filled", resident, why));
    TRY(time_replacing(live, (uint32_t)min_u64(HOT_BLOCKS, live->count), "hot_ns", why));
    TRY(time_replacing(live, live->count, "random_ns", why));
    TRY(print_growth("host_bytes_replaced", resident, why));
    return for_each_block(live, free_at, why);
}

sluice_status measure_scaling(rig *bench, uint64_t live_blocks, failure *why) {
    TRY(check_count(live_blocks, MAX_LIVE_BLOCKS, "live blocks", why));
    TRY(rig_make_streams(bench, 1, why));
    TRY(rig_prepare(bench, why));
    population live = {
        .subject = &bench->subject,
        .stream = bench->streams[0],
        .blocks = (void **)calloc(live_blocks, sizeof(void *)),
        .count = (uint32_t)live_blocks,
    };
    if (!live.blocks)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = measure(&live, why);
    free((void *)live.blocks);
    return status;
}
