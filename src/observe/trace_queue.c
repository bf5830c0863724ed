#include "observe/trace_queue.h"

#include "base/clock.h"
#include "pool/tags.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EVENTS_PER_WAKE_UP = QUEUE_CAPACITY / 4 };

atomic_bool trace_takes_events;

static _Atomic(trace_queue *) queues;
static _Thread_local trace_queue *own_queue;
static atomic_bool lost_an_event;
static _Atomic uint32_t doorbell;

/* Only to hear of a thread's end. */
static pthread_key_t queue_key;
static bool has_queue_key;

static void give_up_queue(void *queue) {
    own_queue = NULL;
    atomic_store(&((trace_queue *)queue)->has_thread, false);
}

__attribute__((constructor)) static void create_queue_key(void) {
    has_queue_key = pthread_key_create(&queue_key, give_up_queue) == 0;
}

trace_queue *trace_first_queue(void) {
    return atomic_load(&queues);
}

bool trace_lost_an_event(void) {
    return atomic_exchange(&lost_an_event, false);
}

void trace_await_events(uint64_t longest) {
    struct timespec patience = {.tv_nsec = (long)longest};
    syscall(SYS_futex, &doorbell, FUTEX_WAIT_PRIVATE, 0, &patience, NULL, 0);
    (void)atomic_exchange(&doorbell, 0);
}

void trace_wake_writer(void) {
    if (!atomic_exchange(&doorbell, 1))
        syscall(SYS_futex, &doorbell, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Their threads are gone, and may have been anywhere. */
void trace_forget_queues_in_child(void) {
    static _Atomic(trace_queue *) inherited; /* or a leak checker takes them for lost */
    own_queue = NULL;
    if (has_queue_key)
        (void)pthread_setspecific(queue_key, NULL);
    atomic_store(&inherited, atomic_exchange(&queues, NULL));
}

/* Its pages cost nothing until events reach them. */
static trace_queue *add_queue(void) {
    trace_queue *added = aligned_alloc(CACHE_LINE, sizeof *added);
    if (!added)
        return NULL;
    memset(added, 0, offsetof(trace_queue, events));
    atomic_store(&added->has_thread, true);
    added->next = atomic_load(&queues);
    while (!atomic_compare_exchange_weak(&queues, &added->next, added)) {
    }
    return added;
}

__attribute__((cold, noinline)) static trace_queue *take_a_queue(void) {
    trace_queue *queue = trace_first_queue();
    while (queue && atomic_exchange(&queue->has_thread, true))
        queue = queue->next;
    queue = queue ? queue : add_queue();
    if (!queue) {
        atomic_store(&lost_an_event, true);
        return NULL;
    }
    queue->thread = (uint32_t)syscall(SYS_gettid);
    if (has_queue_key)
        (void)pthread_setspecific(queue_key, queue);
    own_queue = queue;
    return queue;
}

/* False if the trace has ended meanwhile. The writer never waits for the GPU or for the program. */
__attribute__((cold, noinline)) static bool wait_for_room(trace_queue *queue, uint64_t added) {
    int callers_errno = errno;
    for (; trace_is_on(); clock_sleep(50 * MICROSECOND)) {
        queue->room_until = atomic_load(&queue->taken) + QUEUE_CAPACITY;
        if (added < queue->room_until)
            break;
        trace_wake_writer();
    }
    errno = callers_errno;
    return added < queue->room_until;
}

__attribute__((noinline)) static char *change_tag(trace_queue *queue, const char *tag) {
    char *copy = strdup(tag);
    if (copy)
        memcpy(queue->last_tag, tag, strlen(tag) + 1);
    else
        atomic_store(&lost_an_event, true);
    return copy;
}

/* `tag` is NULL for an event that has none of its own. */
static inline void add(trace_event event, const char *tag) {
    trace_queue *queue = LIKELY(own_queue) ? own_queue : take_a_queue();
    if (UNLIKELY(!queue))
        return;
    uint64_t added = atomic_load_explicit(&queue->added, memory_order_relaxed);
    if (UNLIKELY(added >= queue->room_until) && !wait_for_room(queue, added))
        return;
    if (tag && UNLIKELY(strcmp(tag, queue->last_tag) != 0)) {
        event.new_tag = change_tag(queue, tag);
        if (!event.new_tag)
            return;
    }
    event.thread = queue->thread;
    event.time = clock_now();
    queue->events[added % QUEUE_CAPACITY] = event;
    atomic_store_explicit(&queue->added, added + 1, memory_order_release);
    __builtin_prefetch(&queue->events[(added + 8) % QUEUE_CAPACITY], 1);
    if (UNLIKELY((added + 1) % EVENTS_PER_WAKE_UP == 0))
        trace_wake_writer();
}

static inline void add_allocation(uint64_t address, uint64_t size, CUstream stream, int device,
                                  const char *tag) {
    add((trace_event){.kind = address ? EVENT_ALLOCATE : EVENT_FAILURE,
                      .address = address,
                      .size = size,
                      .stream = (uintptr_t)stream,
                      .device = (int16_t)device},
        tag ? tag : "");
}

void trace_allocation(uint64_t address, const order *wish, int device) {
    const char *tag = tag_get();
    add_allocation(address, wish->size, wish->stream, device, tag ? tag : wish->default_tag);
}

void trace_free(uint64_t address, CUstream stream) {
    add((trace_event){.kind = EVENT_FREE, .address = address, .stream = (uintptr_t)stream}, NULL);
}

void trace_record_stream(uint64_t address, CUstream stream) {
    add((trace_event){.kind = EVENT_RECORD, .address = address, .stream = (uintptr_t)stream}, NULL);
}

static int by_address(const void *wanted, const void *item) {
    return compare_u64(((const range *)wanted)->start, ((const range *)item)->start);
}

static bool is_only_here(const range *each, sluice_graph_pool graph_pool, const range_list *other) {
    if (each->graph_pool != graph_pool || !range_is_block(each))
        return false;
    const range *twin = other->ranges.count ? bsearch(each, other->ranges.items,
                                                      other->ranges.count, sizeof *each, by_address)
                                            : NULL;
    return !twin || twin->requested != each->requested;
}

void trace_restore(pool *the_pool, sluice_graph_pool graph_pool, const range_list *before,
                   CUstream stream) {
    failure ignored;
    range_list after = {0};
    if (pool_list_ranges(the_pool, &after, &ignored) != SLUICE_OK)
        atomic_store(&lost_an_event, true);
    for (size_t i = 0; i < before->ranges.count; i++) {
        if (is_only_here(&before->ranges.items[i], graph_pool, &after))
            trace_free(before->ranges.items[i].start, stream);
    }
    for (size_t i = 0; i < after.ranges.count; i++) {
        const range *each = &after.ranges.items[i];
        if (is_only_here(each, graph_pool, before))
            add_allocation(each->start, each->requested, stream, pool_card(the_pool)->ordinal,
                           range_list_tag(&after, each->account));
    }
    range_list_discard(&after);
}
