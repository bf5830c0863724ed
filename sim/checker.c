#include "checker.h"

#include "mapping.h"

#include <inttypes.h>

static const char *obstacle(const Mapping *mapping, const Mapping *previous,
                            const Context *context) {
    if (!mapping)
        return "is not mapped";
    if (previous && (previous->kind != MAPPING_HANDLE || mapping->kind != MAPPING_HANDLE))
        return "starts another segment";
    if (!(mapping->accessible >> context->device & 1U) &&
        !(mapping->segment && context->reaches >> mapping->physical->device & 1U))
        return "is not accessible to the stream's device";
    return NULL;
}

bool check_reachable(const Access *access, const Context *context) {
    const Mapping *previous = NULL;
    for (uint64_t at = access->address; at - access->address < access->size;) {
        const Mapping *mapping = mapping_at(at);
        const char *cause = obstacle(mapping, previous, context);
        if (cause) {
            violation("%s touches %#" PRIx64 ", which %s", access_describe(access).text, at, cause);
            return false;
        }
        previous = mapping;
        at = mapping->span.end;
    }
    return true;
}

void check_order(const Access *access, const Clock *clock) {
    bool reported = false;
    uint64_t limit = access->address + access->size;
    for (uint64_t at = access->address; at < limit;) {
        Mapping *mapping = mapping_at(at);
        History *history = &mapping->physical->history;
        uint64_t start = at - mapping->span.start;
        uint64_t end = smaller(limit, mapping->span.end) - mapping->span.start;
        const Access *earlier =
            reported ? NULL : history_race(history, start, end, access->kind, clock);
        if (earlier) {
            violation("%s is not ordered after %s, and they share physical bytes, mapped at "
                      "%#" PRIx64,
                      access_describe(access).text, access_describe(earlier).text,
                      mapping->span.start);
            reported = true;
        }
        history_add(history, start, end, access, clock);
        accesses_add(&mapping->uses, access, clock);
        at = mapping->span.end;
    }
}
