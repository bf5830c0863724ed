/* The race detector's memory: which work touched what, as far as later work could conflict. */
#ifndef SIM_HISTORY_H
#define SIM_HISTORY_H

#include "clock.h"
#include "spans.h"

/* Two accesses conflict unless both read or both add atomically. */
typedef enum AccessKind { ACCESS_READ, ACCESS_WRITE, ACCESS_ADD } AccessKind;

typedef struct Access {
    Mark mark;
    AccessKind kind;
    const char *work; /* For messages, with the range that the work named. */
    uint64_t address, size;
} Access;

typedef struct Accesses {
    Access *items;
    size_t count, capacity;
} Accesses;

/* Adds an access made under `clock`, and forgets those that it can stand in for. */
void accesses_add(Accesses *accesses, const Access *access, const Clock *clock);
/* One that the host has not seen finish, or NULL. */
const Access *accesses_unseen(const Accesses *accesses);
void accesses_clear(Accesses *accesses);

/* The accesses to one piece of physical memory, by offset. */
typedef struct History {
    Spans stretches;
} History;

/* An earlier access to [start, end) that conflicts and is not ordered before `clock`, or NULL. */
const Access *history_race(const History *history, uint64_t start, uint64_t end, AccessKind kind,
                           const Clock *clock);
void history_add(History *history, uint64_t start, uint64_t end, const Access *access,
                 const Clock *clock);
void history_clear(History *history);

typedef struct AccessText {
    char text[160];
} AccessText;

AccessText access_describe(const Access *access);

#endif
