#include "order/other_contexts.h"

#include "base/clock.h"
#include "base/lock.h"
#include "order/context_fence.h"

#include <stdlib.h>

typedef struct other_context {
    struct other_context *next;
    CUcontext context;
    unsigned long long id;
    uint64_t devices;  /* whose blocks it may use */
    unsigned visitors; /* while not 0, it stays in the list */
} other_context;

static struct {
    lock lock; /* RANK_TABLE. Guards the list, its entries, and writes to `devices`. */
    other_context *first;
    _Atomic uint64_t devices; /* of all the entries */
} known = {.lock.rank = RANK_TABLE};

/* The link to its entry, or the one at the end of the list. */
static other_context **link_to(CUcontext context) {
    other_context **link = &known.first;
    while (*link && (*link)->context != context)
        link = &(*link)->next;
    return link;
}

static void drop(other_context *entry) {
    *link_to(entry->context) = entry->next;
    free(entry);
    uint64_t devices = 0;
    for (const other_context *each = known.first; each; each = each->next)
        devices |= each->devices;
    atomic_store(&known.devices, devices);
}

bool other_contexts_add(CUcontext context, unsigned long long id, int device) {
    lock_acquire(&known.lock);
    other_context **link = link_to(context);
    if (!*link)
        *link = calloc(1, sizeof **link);
    other_context *entry = *link;
    if (entry) {
        entry->context = context;
        entry->id = id; /* a new context may have an old one's handle */
        entry->devices |= (uint64_t)1 << device;
        atomic_fetch_or(&known.devices, entry->devices);
    }
    lock_release(&known.lock);
    /* A fence that did not see the entry must close its epoch before the context has any work. */
    (void)context_fences_are_allowed();
    return entry != NULL;
}

void other_contexts_remove(CUcontext context) {
    lock_acquire(&known.lock);
    other_context *entry = NULL;
    while ((entry = *link_to(context)) && entry->visitors) {
        lock_release(&known.lock);
        clock_sleep(100 * MICROSECOND);
        lock_acquire(&known.lock);
    }
    if (entry)
        drop(entry);
    lock_release(&known.lock);
}

bool other_contexts_exist(uint64_t devices) {
    return atomic_load(&known.devices) & devices;
}

bool other_contexts_include(uint64_t devices, CUcontext context) {
    lock_acquire(&known.lock);
    const other_context *entry = *link_to(context);
    bool is_included = entry && entry->devices & devices;
    lock_release(&known.lock);
    return is_included;
}

static bool has_ended(const other_context *entry) {
    unsigned long long id = entry->id;
    unsigned version = 0;
    CUresult result = entry->id ? CUDA(cuCtxGetId, entry->context, &id)
                                : CUDA(cuCtxGetApiVersion, entry->context, &version);
    return id != entry->id || driver_says_context_is_gone(result);
}

void other_contexts_forget_ended(uint64_t devices) {
    if (!other_contexts_exist(devices))
        return;
    lock_acquire(&known.lock);
    for (other_context *each = known.first, *next; each; each = next) {
        next = each->next;
        if (each->devices & devices && !each->visitors && has_ended(each))
            drop(each);
    }
    lock_release(&known.lock);
}

unsigned other_contexts_count(void) {
    unsigned count = 0;
    lock_acquire(&known.lock);
    for (const other_context *each = known.first; each; each = each->next)
        count += !has_ended(each);
    lock_release(&known.lock);
    return count;
}

sluice_status other_contexts_visit(uint64_t devices, context_visitor *visit, failure *why) {
    sluice_status status = SLUICE_OK;
    lock_acquire(&known.lock);
    for (other_context *each = known.first; each && status == SLUICE_OK; each = each->next) {
        if (!(each->devices & devices) || has_ended(each))
            continue;
        CUcontext context = each->context;
        each->visitors++;
        lock_release(&known.lock);
        status = visit(context, why);
        lock_acquire(&known.lock);
        each->visitors--;
    }
    lock_release(&known.lock);
    return status;
}
