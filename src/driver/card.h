/* One GPU, and what its driver can do, found by trying. */
#ifndef SLUICE_DRIVER_CARD_H
#define SLUICE_DRIVER_CARD_H

#include "base/card_id.h"
#include "base/settings.h"
#include "driver/driver.h"

enum { MAX_DEVICES = SETTINGS_MAX_DEVICES };

typedef struct peer {
    int ordinal;
    CUdevice device;
    CUcontext context;
} peer;

/* Fixed once opened, down to `reason`. The pool's lock guards the rest. */
typedef struct card {
    int ordinal;
    CUdevice device;
    CUcontext context; /* the primary one */
    card_id id;
    uint64_t total, free_at_start;
    bool has_vmm;              /* the back end: vmm, or else plain */
    bool exportable, has_rdma; /* its pages */
    uint64_t granularity;
    char reason[256]; /* why this back end */

    /* What tells this context from the one after a reset: its id or, on a driver that has no ids,
     * some pinned memory that a reset frees. */
    unsigned long long context_id;
    void *sentinel;
    unsigned resets; /* tells one who had let go of the lock that the context is another */

    peer peers[MAX_DEVICES]; /* the devices in use that can reach this one's memory */
    unsigned peer_count;
} card;

static inline const char *card_backend_name(const card *self) {
    return self->has_vmm ? "vmm" : "plain";
}

sluice_status card_identify(int ordinal, card_id *id, failure *why);
sluice_status card_open(card *self, int ordinal, backend_choice choice, failure *why);

/* These need a driver scope on the card's context. */
sluice_status card_free_memory(uint64_t *free_bytes, failure *why);
CUresult card_create_handle(const card *self, uint64_t size, CUmemGenericAllocationHandle *handle);

/* To the card and its peers. */
CUresult card_grant_access(const card *self, uint64_t address, uint64_t size);

/* Maps one handle and grants that access. If it fails, nothing is left mapped. */
sluice_status card_map_handle(const card *self, uint64_t address, uint64_t size,
                              CUmemGenericAllocationHandle handle, failure *why);

/* Gives the same access to all memory from cuMemAlloc. */
sluice_status card_let_peers_reach_segments(const card *self, failure *why);

sluice_status card_was_reset(const card *self, bool *was_reset, failure *why);

/* Takes up the primary context anew after a reset. */
sluice_status card_revive(card *self, failure *why);

/* False after a reset, until somebody starts the context again. Needs no scope. */
bool card_is_active(const card *self);

#endif
