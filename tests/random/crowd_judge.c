#include "crowd.h"

#include <inttypes.h>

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

void judge_refusal(const crowd *self, size_t size, unsigned owner) {
    uint64_t room = running()->test->card - self->neighbour - bytes_of_busy_pages(self);
    CHECK(room < round_up(size, LARGEST_PAGE),
          "%zu bytes of owner %u were refused, with room for %" PRIu64 " bytes of pages: %s", size,
          owner, room, sluice_last_error());
}
