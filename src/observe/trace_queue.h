/* Each thread's queue of events. Threads share no cache line as they add to them; the clock tells
 * the order. An event that another depends on is in its queue before that one reads the clock. */
#ifndef SLUICE_OBSERVE_TRACE_QUEUE_H
#define SLUICE_OBSERVE_TRACE_QUEUE_H

#include "base/check.h"
#include "inspect/ranges.h"
#include "observe/trace_row.h"
#include "scope/calls.h"

#include <stdatomic.h>

extern atomic_bool trace_takes_events;

static inline bool trace_is_on(void) {
    return atomic_load_explicit(&trace_takes_events, memory_order_relaxed);
}

/* These make no driver call, and wait for nothing but the file. Log an allocation after it is made,
 * with address 0 if it did not fit, and a free before. */
__attribute__((noinline)) void trace_allocation(uint64_t address, const order *wish, int device);
__attribute__((noinline)) void trace_free(uint64_t address, CUstream stream);
__attribute__((noinline)) void trace_record_stream(uint64_t address, CUstream stream);

/* Logs how a graph pool's live blocks differ from those `before` it was restored. */
void trace_restore(pool *the_pool, sluice_graph_pool graph_pool, const range_list *before,
                   CUstream stream);

/* ---- The rest is for the writer, and for starting and ending a trace ---- */

enum { QUEUE_CAPACITY = 16384 };

typedef enum event_kind { EVENT_ALLOCATE, EVENT_FAILURE, EVENT_FREE, EVENT_RECORD } event_kind;

typedef struct trace_event {
    uint64_t time, address, size, stream;
    char *new_tag; /* from malloc, and "" for none; NULL if it is that of the last allocation */
    uint32_t thread;
    int16_t device;
    uint8_t kind;
} trace_event;

/* A ring with one thread at each end. Never freed: when its thread ends, it waits for another. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps cache lines apart */
typedef struct trace_queue {
    struct trace_queue *next;
    atomic_bool has_thread;

    /* The adding thread's. */
    _Alignas(CACHE_LINE) _Atomic uint64_t added;
    uint64_t room_until;
    uint32_t thread;
    char last_tag[SLUICE_MAX_TAG_LENGTH + 1];

    /* The writer's. */
    _Alignas(CACHE_LINE) _Atomic uint64_t taken;
    tag_cell *tag;

    _Alignas(CACHE_LINE) trace_event events[QUEUE_CAPACITY];
} trace_queue;

trace_queue *trace_first_queue(void);

/* Whether an event was dropped for lack of host memory since this was last asked. */
bool trace_lost_an_event(void);

/* For the writer: sleeps until a queue fills up or somebody wakes it, or for `longest` ns. */
void trace_await_events(uint64_t longest);
void trace_wake_writer(void);

void trace_forget_queues_in_child(void);

#endif
