#include "crowd.h"

#include <inttypes.h>
#include <string.h>

enum { BLOCK_ALIGNMENT = 512 };

uint64_t bytes_of_busy_pages(const crowd *self) {
    static block sorted[LARGEST_CROWD];
    for (size_t i = 0; i < self->count; i++)
        sorted[i] = self->members[i].block;
    sort_by_address(sorted, self->count);
    uint64_t bytes = 0;
    uint64_t counted_up_to = 0;
    for (const block *each = sorted; each < sorted + self->count; each++) {
        while (counted_up_to < address_of(*each) + each->usable) {
            uint64_t start = 0;
            uint64_t page =
                sim()->sluice_sim_mapping_at(max_u64(address_of(*each), counted_up_to), &start);
            CHECK(page > 0 && page <= LARGEST_PAGE, "%p is on a page of %" PRIu64 " bytes",
                  each->ptr, page);
            bytes += page;
            counted_up_to = start + page;
        }
    }
    sluice_stats stats = stats_now();
    CHECK_EQ(stats.in_use + stats.trapped, bytes);
    return bytes;
}

typedef struct hole_search {
    const char *tag;
    sluice_range largest;
} hole_search;

static void keep_largest_hole(const sluice_range *range, void *user) {
    hole_search *search = user;
    bool is_owners = range->tag && search->tag ? strcmp(range->tag, search->tag) == 0
                                               : range->tag == search->tag;
    if (is_owners && range->state == SLUICE_RANGE_TRAPPED && range->length > search->largest.length)
        search->largest = *range;
}

static void check_that_no_hole_fits(size_t size, unsigned owner) {
    hole_search search = {.tag = owner_tag(owner)};
    CHECK_OK(sluice_list_ranges(0, keep_largest_hole, &search));
    CHECK(search.largest.length < round_up(size, BLOCK_ALIGNMENT),
          "%zu bytes were refused beside their owner's hole of %" PRIu64 " at %p: %s", size,
          search.largest.length, search.largest.ptr, sluice_last_error());
}

void judge_refusal(const crowd *self, size_t size, unsigned owner) {
    uint64_t room = running()->test->card - self->neighbour - bytes_of_busy_pages(self);
    CHECK(room < round_up(size, LARGEST_PAGE),
          "%zu bytes of owner %u were refused, with room for %" PRIu64 " bytes of pages: %s", size,
          owner, room, sluice_last_error());
    check_that_no_hole_fits(size, owner);
}
