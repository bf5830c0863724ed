#include "pool/stats.h"

#include "pool/reservation.h"
#include "pool/survey.h"

void lock_caches(const pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            lock_acquire(&cache_of(self, number)->lock);
    }
}

void unlock_caches(const pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            lock_release(&cache_of(self, number)->lock);
    }
}

static void add_tally(sluice_stats *stats, const tally *counted) {
    stats->in_use += tally_in_use(counted);
    stats->peak_in_use = max_u64(stats->peak_in_use, counted->peak);
    stats->allocations += counted->allocations;
    stats->largest_allocation = max_u64(stats->largest_allocation, counted->largest);
}

static void read_usage(const pool *self, sluice_stats *stats) {
    stats->in_use = atomic_load(&self->usage.reported);
    add_tally(stats, &self->usage.direct);
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            add_tally(stats, &cache_of(self, number)->tally);
    }
    stats->peak_in_use = max_u64(stats->peak_in_use, stats->in_use);
}

static uint64_t mapped_bytes(const page_table *table, uint64_t start, uint64_t end) {
    if (!table->mapped)
        return end - start;
    size_t first = slot_at(table, start);
    size_t last = slot_at(table, end - 1);
    uint64_t bytes = bits_count(table->mapped, first, last + 1) * slot_size(table);
    if (bit_is_set(table->mapped, first))
        bytes -= start - slot_address(table, first);
    if (bit_is_set(table->mapped, last))
        bytes -= slot_address(table, last + 1) - end;
    return bytes;
}

static uint64_t pending_bytes(const pool *self, const page_table *table, const block *item) {
    if (item->state == BLOCK_TAKEN)
        return item->cached && !streams_is_finished(&self->streams, item->stamp) ? item->size : 0;
    if (block_readiness(self, item, NULL) == READY_FINISHED)
        return 0;
    return item->state == BLOCK_FREE ? mapped_bytes(table, item->dirty_start, item->dirty_end)
                                     : mapped_bytes(table, item->start, block_end(item));
}

/* Adds a region's contents to `place`, and its live blocks to their accounts' entries, if given. */
static void walk_region(const pool *self, const region *home, sluice_stats *place,
                        sluice_stats *by_account) {
    const page_table *table = &home->table;
    uint64_t busy = 0;
    uint64_t live = 0;
    uint64_t on_loan = 0; /* counted as the region that it has become */
    uint64_t counted_to = table->start;
    for (const block *item = home->lowest; item; item = block_above(&self->store, item)) {
        place->pending += pending_bytes(self, table, item);
        on_loan += block_is_on_loan(item) ? item->size : 0;
        if (!block_is_live(item))
            continue;
        live += item->requested;
        if (by_account)
            by_account[item->account].in_use += item->requested;
        if (block_end(item) <= counted_to)
            continue;
        uint64_t from = table->mapped ? slot_address(table, slot_at(table, item->start)) : 0;
        uint64_t to = table->mapped ? slot_address(table, slot_from(table, block_end(item)))
                                    : region_end(home);
        busy += to - max_u64(from, counted_to);
        counted_to = to;
    }
    if (owner_of(home)->paused)
        place->paused += live;
    else
        place->trapped += excess(busy, on_loan) - live;
    if (by_account)
        place->held += mapped_bytes(table, table->start, region_end(home)) - on_loan;
}

/* With the caches locked. */
static void read_counters(const pool *self, sluice_stats *stats) {
    const budget *means = &self->pages.budget;
    *stats = (sluice_stats){.held = means->held,
                            .peak_held = max_u64(means->peak_held, means->held),
                            .limit = means->limit == NO_LIMIT ? 0 : means->limit,
                            .pages_moved = self->pages.moved,
                            .host_waits = self->host_waits,
                            .failures = self->failures};
    read_usage(self, stats);
}

void read_stats(pool *self, sluice_stats *stats) {
    lock_caches(self);
    read_counters(self, stats);
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each))
        walk_region(self, each, stats, NULL);
    unlock_caches(self);
}

/* A shared block is its region's only one. */
static unsigned account_of(const pool *self, const region *home) {
    bool is_shared = owner_of(home) == self->shared && home->lowest->state == BLOCK_TAKEN;
    return is_shared ? home->lowest->account : owner_of(home)->account->number;
}

void update_accounts(pool *self) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        if (cache_of(self, number))
            cache_report_to_accounts(cache_of(self, number));
    }
}

void read_account_stats(pool *self, sluice_stats *by_account) {
    lock_caches(self);
    update_accounts(self);
    for (unsigned number = 0; number < self->account_count; number++) {
        const account *each = self->accounts[number];
        by_account[number] = (sluice_stats){.peak_in_use = atomic_load(&each->peak),
                                            .limit = atomic_load(&each->limit),
                                            .allocations = atomic_load(&each->allocations),
                                            .largest_allocation = atomic_load(&each->largest),
                                            .failures = each->failures};
    }
    by_account[0].held = self->pages.spare_bytes;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        walk_region(self, each, &by_account[account_of(self, each)], by_account);
    }
    unlock_caches(self);
}

void pool_get_stats(pool *self, sluice_stats *stats) {
    lock_acquire(&self->lock);
    read_stats(self, stats);
    lock_release(&self->lock);
}

void pool_get_counters(pool *self, sluice_stats *stats) {
    lock_acquire(&self->lock);
    lock_caches(self);
    read_counters(self, stats);
    unlock_caches(self);
    lock_release(&self->lock);
}

void pool_reset_peaks(pool *self) {
    lock_acquire(&self->lock);
    lock_caches(self);
    sluice_stats now = {0};
    read_usage(self, &now);
    self->usage.peak_before_reset = max_u64(self->usage.peak_before_reset, now.peak_in_use);
    self->usage.direct.peak = now.in_use;
    self->usage.direct.largest = 0;
    for (unsigned number = 1; number <= self->streams.count; number++) {
        cache *each = cache_of(self, number);
        if (each)
            each->tally.peak = each->tally.largest = 0;
    }
    update_accounts(self);
    for (unsigned number = 1; number < self->account_count; number++) {
        atomic_store(&self->accounts[number]->peak, atomic_load(&self->accounts[number]->in_use));
        atomic_store(&self->accounts[number]->largest, 0);
    }
    self->pages.budget.peak_held = self->pages.budget.held;
    unlock_caches(self);
    lock_release(&self->lock);
}
