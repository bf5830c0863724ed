#include "heap/stamp.h"

#include "base/check.h"
#include "base/size.h"

#include <stdlib.h>

bool stamp_set_reserve(stamp_set **set, uint32_t more) {
    stamp_set head = *set ? **set : (stamp_set){.references = 1};
    CHECK(head.references == 1);
    if (*set && head.count + more <= head.capacity)
        return true;
    head.capacity = head.count + more + 2;
    stamp_set *larger = realloc(*set, sizeof head + head.capacity * sizeof(stamp));
    if (!larger)
        return false;
    *larger = head;
    *set = larger;
    return true;
}

void stamp_set_add(stamp_set *set, stamp point) {
    for (uint32_t i = 0; i < set->count; i++) {
        if (stamp_timeline(set->stamps[i]) == stamp_timeline(point)) {
            set->stamps[i] = max_u64(set->stamps[i], point);
            return;
        }
    }
    CHECK(set->count < set->capacity);
    set->stamps[set->count++] = point;
}

bool stamp_set_insert(stamp_set **set, stamp point) {
    if (!stamp_set_reserve(set, 1))
        return false;
    stamp_set_add(*set, point);
    return true;
}

bool stamp_set_insert_all(stamp_set **set, const stamp_set *more) {
    for (uint32_t i = 0; more && i < more->count; i++) {
        if (!stamp_set_insert(set, more->stamps[i]))
            return false;
    }
    return true;
}

void stamp_set_release(stamp_set *set) {
    if (set && --set->references == 0)
        free(set);
}
