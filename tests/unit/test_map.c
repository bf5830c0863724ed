/* The map against a plain array, with keys that collide, recur and include 0. */
#include "base/map.h"
#include "settings/expect.h"

enum { KEYS = 600, STEPS = 200000, STRIDE = 1 << 21 };

typedef struct item {
    uint64_t key;
    uint32_t value;
} item;

static uint32_t expected[KEYS]; /* 0 for a key that is not there */

/* Removes the odd values on its way. */
static void walk(map *table) {
    size_t count = 0;
    for (size_t key = 0; key < KEYS; key++)
        count += expected[key] != 0;
    EXPECT("the map", table->count == count);
    item *each = NULL;
    for (size_t place = 0; (each = map_next(table, &place));) {
        EXPECT("the map", expected[each->key / STRIDE] == each->value);
        if (each->value % 2 == 0) {
            place++;
            continue;
        }
        expected[each->key / STRIDE] = 0;
        map_remove(table, each);
    }
    for (size_t key = 0; key < KEYS; key++)
        EXPECT("the map", expected[key] % 2 == 0);
}

int main(void) {
    map table = {0};
    for (uint32_t step = 1; step <= STEPS; step++) {
        uint64_t key = next_random() % KEYS;
        item *found = map_find(&table, key * STRIDE);
        EXPECT("the map", (found ? found->value : 0) == expected[key]);
        expected[key] = found && next_random() % 2 ? 0 : step;
        if (expected[key])
            EXPECT("the map", map_put(&table, &(item){key * STRIDE, step}, sizeof(item)));
        else
            map_remove(&table, found);
        if (step % 1000 == 0)
            walk(&table);
    }
    map_destroy(&table);
    return misses > 0;
}
