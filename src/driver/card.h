/* One GPU, and what its driver can do, found by trying. */
#ifndef SLUICE_DRIVER_CARD_H
#define SLUICE_DRIVER_CARD_H

#include "base/settings.h"
#include "driver/driver.h"

/* Fixed once opened. */
typedef struct card {
    int ordinal;
    CUdevice device;
    CUcontext context; /* the primary one */
    uint64_t total, free_at_start;
    bool has_vmm; /* the back end: vmm, or else plain */
    bool exportable;
    uint64_t granularity;
    char reason[256]; /* why this back end */
} card;

static inline const char *card_backend_name(const card *self) {
    return self->has_vmm ? "vmm" : "plain";
}

sluice_status card_open(card *self, int ordinal, backend_choice choice, failure *why);

/* These need a driver scope on the card's context. */
sluice_status card_free_memory(uint64_t *free_bytes, failure *why);
CUresult card_create_handle(const card *self, uint64_t size, CUmemGenericAllocationHandle *handle);
CUresult card_grant_access(const card *self, uint64_t address, uint64_t size);

#endif
