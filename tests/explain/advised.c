#include "advised.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GRAPHS = 64 };

static graph graphs[MOST_GRAPHS];
static size_t graph_count;
static uint64_t neighbours_bytes;

static sluice_status call_for(wish wanted, void **ptr) {
    CUstream on = wanted.on.handle;
    if (wanted.origin.sharing)
        return sluice_alloc_shared(ptr, wanted.size, wanted.origin.sharing, 0, on);
    if (wanted.origin.graph_pool)
        return sluice_graph_pool_alloc(ptr, wanted.size, wanted.origin.graph_pool, on);
    if (wanted.origin.alignment)
        return sluice_alloc_aligned(ptr, wanted.size, wanted.origin.alignment, 0, on);
    return sluice_alloc(ptr, wanted.size, 0, on);
}

sluice_status ask(wish wanted, void **ptr) {
    CHECK_OK(sluice_set_tag(wanted.tag));
    sluice_status status = call_for(wanted, ptr);
    CHECK_OK(sluice_set_tag(NULL));
    return status;
}

void *take(size_t size, const char *tag, stream s) {
    void *ptr = NULL;
    CHECK_OK(ask((wish){size, s, .tag = tag}, &ptr));
    return ptr;
}

void give_back(void *ptr, stream s) {
    CHECK_OK(sluice_free(ptr, s.handle));
}

static void add_range(const sluice_range *range, void *user) {
    ranges *list = user;
    if ((list->count & (list->count - 1)) == 0) {
        sluice_range *more = realloc(list->items, (2 * list->count + 1) * sizeof *range);
        CHECK(more, "out of host memory");
        list->items = more;
    }
    list->items[list->count] = *range;
    list->items[list->count++].tag = NULL;
}

ranges ranges_now(void) {
    ranges list = {0};
    CHECK_OK(sluice_list_ranges(0, add_range, &list));
    return list;
}

void keep_graph(size_t scratch_size, stream s) {
    CHECK_LE(graph_count + 1, MOST_GRAPHS);
    capture begun = capture_begin(s, 0);
    void *ptr = NULL;
    if (sluice_alloc(&ptr, scratch_size, 0, s.handle) == SLUICE_OK) {
        CUDA(cuMemsetD32Async, ((uintptr_t)ptr, 0, 1, s.handle));
        give_back(ptr, s);
    }
    graphs[graph_count++] = capture_end(begun);
}

static void destroy_graphs(void) {
    while (graph_count)
        graph_destroy(graphs[--graph_count]);
    if (!running()->simulated)
        let_time_pass(200); /* a real driver tells of a graph's death a little late */
}

static int largest_then_lowest(const void *left, const void *right) {
    const sluice_range *a = left;
    const sluice_range *b = right;
    if (a->requested != b->requested)
        return a->requested < b->requested ? 1 : -1;
    return (uintptr_t)a->ptr > (uintptr_t)b->ptr ? 1 : -1;
}

/* Returns how many blocks it took. */
static size_t free_largest(uint64_t bytes, stream s) {
    ranges list = ranges_now();
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, largest_then_lowest);
    size_t freed = 0;
    for (size_t i = 0; i < list.count && bytes; i++) {
        if (list.items[i].state != SLUICE_RANGE_LIVE)
            continue;
        give_back(list.items[i].ptr, s);
        bytes = excess(bytes, list.items[i].requested);
        freed++;
    }
    free(list.items);
    return freed;
}

void give_back_all(stream s) {
    destroy_graphs();
    free_largest(UINT64_MAX, s);
}

void neighbour_holds(uint64_t bytes) {
    if (sim()->sluice_sim_neighbour(0, bytes))
        neighbours_bytes = bytes;
}

static void check_items(const sluice_oom_report *report) {
    uint64_t by_tag = 0;
    for (size_t i = 0; i < report->tag_count; i++) {
        by_tag += report->tags[i].bytes;
        CHECK_LE(report->tags[i].bytes, report->tags[i ? i - 1 : 0].bytes);
    }
    CHECK_EQ(by_tag, report->in_use);
    CHECK_EQ(report->block_count > 0, report->in_use > 0);
    for (size_t i = 0; i < report->block_count; i++) {
        sluice_block_info info = {.size = sizeof info};
        CHECK_OK(sluice_get_block_info(report->blocks[i].ptr, &info));
        CHECK_EQ(info.requested, report->blocks[i].bytes);
        CHECK_LE(report->blocks[i].bytes, report->blocks[i ? i - 1 : 0].bytes);
    }
}

sluice_oom_report checked_report(void) {
    sluice_oom_report report = {.size = sizeof report};
    CHECK_OK(sluice_get_oom_report(&report));
    CHECK(report.reason != SLUICE_OOM_NONE, "no report came with: %s", sluice_last_error());
    CHECK(strcmp(report.text, sluice_last_error()) == 0, "the two texts differ");
    uint64_t held =
        report.in_use + report.trapped + report.pending + report.kept_for_graphs + report.cached;
    CHECK_EQ(held + report.outside + report.card_free, report.card_total);
    sluice_stats stats = stats_now();
    CHECK_EQ(report.in_use, stats.in_use - stats.paused);
    CHECK_EQ(report.limit, stats.limit);
    CHECK_EQ(held, stats.held);
    if (running()->simulated) {
        CHECK_EQ(held, sim()->sluice_sim_held(0));
        CHECK_EQ(report.outside, neighbours_bytes);
        CHECK_EQ(report.card_total, running()->test->card);
    }
    check_items(&report);
    return report;
}

sluice_oom_report refusal_of(wish wanted) {
    void *ptr = &wanted;
    CHECK_FAILS(ask(wanted, &ptr), SLUICE_OUT_OF_MEMORY, "out of memory on device 0");
    CHECK(ptr == NULL, "a failed allocation left %p", ptr);
    sluice_oom_report report = checked_report();
    CHECK_EQ(report.requested, wanted.size);
    return report;
}

/* The size that follows `lead` in the advice, as a user would copy it. */
static uint64_t size_after(const char *advice, const char *lead) {
    CHECK_SAYS(advice, lead);
    const char *start = strstr(advice, lead) + strlen(lead);
    size_t length = (size_t)(strchr(start, 'B') - start) + 1;
    uint64_t bytes = 0;
    failure why;
    CHECK(size_parse((span){start, length}, &bytes, &why) == SLUICE_OK, "%s", why.message);
    return bytes;
}

static void raise_limit(const sluice_oom_report *report, const char *advice) {
    uint64_t limit = size_after(advice, "(limit=");
    CHECK_EQ(limit, report->advice_bytes);
    CHECK_LE(limit, size_after(advice, "A limit of "));
    CHECK_LE(report->limit + 1, limit);
    set_limit(limit);
}

static void free_blocks(const sluice_oom_report *report, const char *advice, stream s) {
    CHECK_LE(report->advice_bytes, report->in_use);
    size_t freed = free_largest(report->advice_bytes, s);
    char words[64];
    snprintf(words, sizeof words, "Freeing the %zu largest live blocks", freed);
    CHECK_SAYS(advice, freed == 1 ? "Freeing the largest live block " : words);
}

static void free_outside(const sluice_oom_report *report, const char *advice) {
    CHECK_LE(report->advice_bytes, size_after(advice, "Freeing "));
    CHECK_LE(report->advice_bytes, neighbours_bytes);
    neighbour_holds(neighbours_bytes - report->advice_bytes);
}

void *follow(const sluice_oom_report *report, wish wanted) {
    static char text[8192];
    snprintf(text, sizeof text, "%s", report->text);
    const char *advice = strrchr(text, '\n') + 1;
    CHECK(report->advice_bytes > 0, "the advice has no number: %s", text);
    switch (report->advice) {
    case SLUICE_ADVICE_REQUEST_LESS:
        CHECK_LE(size_after(advice, "at most "), report->advice_bytes);
        CHECK_LE(report->advice_bytes + 1, wanted.size);
        wanted.size = report->advice_bytes;
        break;
    case SLUICE_ADVICE_RAISE_LIMIT:
        raise_limit(report, advice);
        break;
    case SLUICE_ADVICE_RAISE_TAG_LIMIT:
        CHECK_LE(report->advice_bytes, size_after(advice, "A limit of "));
        CHECK_OK(sluice_set_tag_limit(0, report->tag, report->advice_bytes));
        break;
    case SLUICE_ADVICE_FREE_OUTSIDE:
        free_outside(report, advice);
        break;
    case SLUICE_ADVICE_DESTROY_GRAPHS:
        CHECK(graph_count > 0, "there is no graph to destroy: %s", text);
        destroy_graphs();
        break;
    default:
        CHECK_EQ(report->advice, SLUICE_ADVICE_FREE_BLOCKS);
        free_blocks(report, advice, wanted.on);
    }
    void *ptr = NULL;
    CHECK(ask(wanted, &ptr) == SLUICE_OK, "after\n%s\nit is still\n%s", text, sluice_last_error());
    return ptr;
}
