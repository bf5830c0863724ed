/* The ledger against a plain array, under seeded random use. */
#include "../settings/expect.h"
#include "preload/ledger.h"

enum { ADDRESSES = 5000, STEPS = 200000 };

static entry model[ADDRESSES]; /* the address is 0 for one that is not in the ledger */

static void add(size_t index) {
    model[index] = (entry){.address = 512 * (index + 1),
                           .size = next_random(),
                           .device = (int)(next_random() % 2),
                           .is_classic = next_random() % 2};
    EXPECT("add", ledger_add(&model[index]));
}

static void cross_off(const entry *taken) {
    entry *known = &model[taken->address / 512 - 1];
    EXPECT("taken", known->address == taken->address && known->size == taken->size);
    known->address = 0;
}

static void take(size_t index) {
    entry taken;
    bool was_there = ledger_take(512 * (index + 1), &taken);
    EXPECT("take", was_there == (model[index].address != 0));
    if (was_there)
        cross_off(&taken);
}

static void cross_off_classic(const entry *taken) {
    EXPECT("reset", taken->is_classic && taken->device == 1);
    cross_off(taken);
}

static void reset(void) {
    ledger_take_classic(1, NULL, cross_off_classic);
    for (const entry *each = model; each < model + ADDRESSES; each++)
        EXPECT("reset", !each->address || !each->is_classic || each->device != 1);
}

int main(void) {
    for (int step = 1; step <= STEPS && misses == 0; step++) {
        (next_random() % 3 ? add : take)(next_random() % ADDRESSES);
        if (step % 5000 == 0)
            reset();
    }
    return misses > 0;
}
