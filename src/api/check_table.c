#include "api/check_table.h"

#include "base/clock.h"
#include "base/lock.h"
#include "process/process.h"

#include <search.h>
#include <stdlib.h>

typedef struct record {
    checked_block block;
    bool is_claimed;
} record;

static struct {
    lock lock; /* RANK_TABLE; guards this struct and the records */
    void *tree;
    uint64_t added;
    record *next_above; /* the last that a search passed on its way down to lower addresses */
} table = {.lock.rank = RANK_TABLE};

/* Blocks that overlap are equal, so the tree finds them. */
static int compare_ranges(const void *sought, const void *stored) {
    const checked_block *a = &((const record *)sought)->block;
    const checked_block *b = &((const record *)stored)->block;
    if (a->end > b->base)
        return a->base >= b->end;
    table.next_above = (record *)stored;
    return -1;
}

static record *overlapping(uint64_t start, uint64_t end) {
    record sought = {.block = {.base = start, .end = end}};
    table.next_above = NULL;
    record **node = (record **)tfind(&sought, &table.tree, compare_ranges);
    return node ? *node : NULL;
}

static record *record_of(const checked_block *copy) {
    record *found = overlapping(copy->base, copy->base + 1);
    return found && found->block.serial == copy->serial ? found : NULL;
}

static void drop(record *gone) {
    (void)tdelete(gone, &table.tree, compare_ranges);
    free(gone);
}

static void drop_all_on(uint64_t start, uint64_t end) {
    for (record *stale; (stale = overlapping(start, end));)
        drop(stale);
}

bool check_table_add(checked_block *added) {
    record *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return false;
    lock_acquire(&table.lock);
    drop_all_on(added->base, added->end);
    added->serial = ++table.added;
    *fresh = (record){*added, .is_claimed = true};
    bool has_place = tsearch(fresh, &table.tree, compare_ranges) != NULL;
    lock_release(&table.lock);
    if (!has_place)
        free(fresh);
    return has_place;
}

void check_table_forget(uint64_t start, uint64_t end) {
    lock_acquire(&table.lock);
    drop_all_on(start, end);
    lock_release(&table.lock);
}

bool check_table_next(uint64_t address, checked_block *found) {
    if (process_is_closed()) /* in a forked child, the lock may be taken for good */
        return false;
    lock_acquire(&table.lock);
    const record *next = overlapping(address, address + 1);
    next = next ? next : table.next_above;
    if (next)
        *found = next->block;
    lock_release(&table.lock);
    return next != NULL;
}

bool check_table_find(uint64_t address, checked_block *found) {
    return check_table_next(address, found) && found->base <= address && address < found->end;
}

bool check_table_claim(checked_block *wanted) {
    lock_acquire(&table.lock);
    record *found = NULL;
    while ((found = record_of(wanted)) && found->is_claimed) {
        lock_release(&table.lock);
        clock_sleep(MILLISECOND);
        lock_acquire(&table.lock);
    }
    if (found) {
        found->is_claimed = true;
        *wanted = found->block;
    }
    lock_release(&table.lock);
    return found != NULL;
}

void check_table_release(const checked_block *claimed) {
    lock_acquire(&table.lock);
    record *found = record_of(claimed);
    if (found)
        *found = (record){*claimed, .is_claimed = false};
    lock_release(&table.lock);
}

void check_table_remove(const checked_block *claimed) {
    lock_acquire(&table.lock);
    record *found = record_of(claimed);
    if (found)
        drop(found);
    lock_release(&table.lock);
}
