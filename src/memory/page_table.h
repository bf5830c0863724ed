/* Which physical page lies behind each address of one region. */
#ifndef SLUICE_MEMORY_PAGE_TABLE_H
#define SLUICE_MEMORY_PAGE_TABLE_H

#include "base/check.h"
#include "driver/driver.h"
#include "heap/stamp.h"
#include "memory/rest.h"

#define UNKNOWN_WORK UINT64_MAX

/* What other processes know a physical handle by. */
typedef struct identity {
    uint64_t serial;   /* or 0, until it is first asked for */
    bool was_imported; /* some importer may keep it mapped, and so keep its memory from the card */
    bool was_pinned;   /* it was exported, or prepared for RDMA, so it never migrates */
} identity;

/* One physical handle. It counts in `held`, its card's or the host's, unless a pause has it. */
typedef struct page {
    CUmemGenericAllocationHandle handle;
    uint64_t size;
    identity identity;
    /* A host page is always mapped here too, for its card alone, so that it can be copied to and
     * from whatever is in any slot. */
    CUdeviceptr window;
    bool on_host;
    bool is_pageable;  /* it has no handle, and its window is ordinary memory; only for a pause */
    unsigned mappings; /* its slot, and those that it has vacated */
    struct page *next_spare;
    rest rest;
    stamp last_work; /* as its rest began, or UNKNOWN_WORK */
} page;

/* See pool/heat.h. */
typedef struct slot_warmth {
    float heat, earlier_heat; /* of the latest count, and what is left of those before it */
    unsigned pages_lost;      /* to other slots, in this sample */
    uint64_t last_use;        /* by the sample's count, or 0 */
} slot_warmth;

/* While a count is under way, it has not yet seen all of a step. */
static inline float slot_heat(slot_warmth warmth) {
    return warmth.heat > warmth.earlier_heat ? warmth.heat : warmth.earlier_heat;
}

/* A slot is one page's worth of addresses. It is empty, or mapped, or vacated: its page has moved
 * on, but work may still reach it through this address. */
typedef struct page_table {
    uint64_t start, size;
    unsigned page_shift;
    uint64_t *mapped, *vacated; /* a bit for each slot */
    uint64_t *touched;          /* mapped, and a block was placed on it: tells the idle ones */
    uint64_t touched_up_to;     /* an address: every slot below it is touched */
    uint64_t *on_host;          /* mapped, to a host page */
    size_t mapped_count, host_count;
    size_t slot_bound;   /* no slot from this on has ever been mapped */
    slot_warmth *warmth; /* of each slot, or NULL */
    page **pages;        /* of the mapped slots */
} page_table;

typedef struct slot_ref {
    page_table *table;
    size_t slot;
} slot_ref;

/* Reserves `wanted` bytes of addresses or, if refused, less, down to `least`. */
sluice_status page_table_reserve(page_table *self, uint64_t wanted, uint64_t least,
                                 uint64_t page_size, failure *why);

/* All slots must be empty. On failure nothing has changed. */
sluice_status page_table_release(page_table *self, failure *why);

static inline uint64_t slot_size(const page_table *self) {
    return (uint64_t)1 << self->page_shift;
}

static inline size_t slot_count(const page_table *self) {
    return self->size >> self->page_shift;
}

static inline size_t slot_at(const page_table *self, uint64_t address) {
    return (address - self->start) >> self->page_shift;
}

/* The first slot that starts at or above `address`. */
static inline size_t slot_from(const page_table *self, uint64_t address) {
    return slot_at(self, address + slot_size(self) - 1);
}

static inline uint64_t slot_address(const page_table *self, size_t slot) {
    return self->start + ((uint64_t)slot << self->page_shift);
}

static inline bool bit_is_set(const uint64_t *bits, size_t index) {
    return bits[index / 64] >> (index % 64) & 1;
}

static inline void bit_assign(uint64_t *bits, size_t index, bool value) {
    uint64_t mask = (uint64_t)1 << (index % 64);
    bits[index / 64] = value ? bits[index / 64] | mask : bits[index / 64] & ~mask;
}

/* Of the bits in [first, end): how many are set, and one past the last that is, or else `first`. */
size_t bits_count(const uint64_t *bits, size_t first, size_t end);
size_t bits_end_of_last(const uint64_t *bits, size_t first, size_t end);

/* How many of the slots [first, end) have a page of the card's. */
static inline size_t page_table_on_card(const page_table *self, size_t first, size_t end) {
    return bits_count(self->mapped, first, end) -
           (self->host_count ? bits_count(self->on_host, first, end) : 0);
}

/* How many of the slots under [start, end) are not mapped. */
static inline size_t page_table_missing(const page_table *self, uint64_t start, uint64_t end) {
    size_t first = slot_at(self, start);
    size_t stop = slot_from(self, end);
    return stop - first - bits_count(self->mapped, first, stop);
}

__attribute__((noinline)) bool page_table_touch_slots(page_table *self, uint64_t start,
                                                      uint64_t end);

/* Marks the slots under [start, end) as touched, and says whether all are mapped. If not, some may
 * be left unmarked. */
static inline bool page_table_touch(page_table *self, uint64_t start, uint64_t end) {
    CHECK(end > self->touched_up_to || page_table_missing(self, start, end) == 0);
    return LIKELY(end <= self->touched_up_to) || page_table_touch_slots(self, start, end);
}

/* For a slot that is unmapped, or whose idle time begins. */
void page_table_untouch(page_table *self, size_t slot);

#endif
