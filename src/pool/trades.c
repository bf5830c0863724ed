#include "pool/trades.h"

#include <stdlib.h>

/* So that the program is held up for a fraction of a second at a time. */
#define MOST_BYTES_EACH_WAY (4 * GIB)

/* Trades that save less than this share of the host pages' cost are not worth holding it up at all.
 */
#define LEAST_SAVING 0.04

bool may_migrate(const region *the_region, size_t slot, bool is_on_host) {
    const page_table *table = &the_region->table;
    if (the_region->backing != BACKING_PAGES || owner_of(the_region)->paused ||
        !bit_is_set(table->mapped, slot))
        return false;
    const page *item = table->pages[slot];
    return item->on_host == is_on_host && item->mappings == 1 && !item->identity.was_imported &&
           !item->identity.was_pinned;
}

/* Of equal ones, the highest goes out first, and the lowest comes in first. */
static int coldest_first(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    int by_heat = (a->heat > b->heat) - (a->heat < b->heat);
    return by_heat ? by_heat : compare_u64(b->address, a->address);
}

static int hottest_first(const void *left, const void *right) {
    return -coldest_first(left, right);
}

/* A slot that gives its page to others in every step is free when the card is fullest, so a host
 * page there would leave the card no more room. It goes only if it is far colder than the rest. */
static float heat_of(const page_table *table, size_t slot) {
    slot_warmth warmth = table->warmth ? table->warmth[slot] : (slot_warmth){0};
    bool lends_page = warmth.pages_lost > 1 && !bit_is_set(table->on_host, slot);
    return lends_page ? 4 * (slot_heat(warmth) + 1) : slot_heat(warmth);
}

static bool list_candidates(const pool *self, move_plan *all) {
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        const page_table *table = &each->table;
        for (size_t slot = 0; slot < table->slot_bound; slot++) {
            candidate found = {slot_address(table, slot), slot_size(table), heat_of(table, slot)};
            if (!ARRAY_RESERVE(&all->to_host, 1) || !ARRAY_RESERVE(&all->to_card, 1))
                return false;
            if (may_migrate(each, slot, false))
                all->to_host.items[all->to_host.count++] = found;
            else if (may_migrate(each, slot, true))
                all->to_card.items[all->to_card.count++] = found;
        }
    }
    if (all->to_host.count > 1)
        qsort(all->to_host.items, all->to_host.count, sizeof(candidate), coldest_first);
    if (all->to_card.count > 1)
        qsort(all->to_card.items, all->to_card.count, sizeof(candidate), hottest_first);
    return true;
}

static double cost_of(const candidate *pages, size_t count) {
    double cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += pages[i].heat * (double)pages[i].page_size;
    return cost;
}

static bool is_worth_trading(const trade_terms *terms, const candidate *hot,
                             const candidate *cold) {
    return terms && hot->heat >= terms->ratio * cold->heat && hot->heat >= cold->heat + terms->more;
}

/* How many from the start of each list. */
typedef struct choice {
    size_t leaving, coming;
} choice;

/* Pages of any size make room for each other, through the driver. Heat is for each byte, so it can
 * be compared across sizes. */
static choice choose(const move_plan *all, move_wish wish) {
    const candidate *cold = all->to_host.items;
    size_t leaving = 0;
    uint64_t left = 0;
    while (leaving < all->to_host.count && left < min_u64(wish.too_much, MOST_BYTES_EACH_WAY))
        left += cold[leaving++].page_size;
    size_t coming = 0;
    uint64_t come = 0;
    for (; !wish.too_much && coming < all->to_card.count && come < MOST_BYTES_EACH_WAY; coming++) {
        const candidate *hot = &all->to_card.items[coming];
        size_t more = leaving;
        uint64_t room = wish.room + left - come;
        for (; room < hot->page_size && more < all->to_host.count &&
               is_worth_trading(wish.terms, hot, &cold[more]);
             more++)
            room += cold[more].page_size;
        if (room < hot->page_size)
            break;
        leaving = more;
        left = room + come - wish.room;
        come += hot->page_size;
    }
    return (choice){leaving, coming};
}

bool plan_moves(const pool *self, move_wish wish, move_plan *plan) {
    if (!list_candidates(self, plan))
        return false;
    choice chosen = choose(plan, wish);
    double saving =
        cost_of(plan->to_card.items, chosen.coming) - cost_of(plan->to_host.items, chosen.leaving);
    if (saving < LEAST_SAVING * cost_of(plan->to_card.items, plan->to_card.count))
        chosen = choose(plan, (move_wish){wish.too_much, wish.room, NULL});
    plan->to_host.count = chosen.leaving;
    plan->to_card.count = chosen.coming;
    return true;
}
