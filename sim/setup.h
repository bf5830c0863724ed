/* The machine that $SLUICE_SIM describes. */
#ifndef SIM_SETUP_H
#define SIM_SETUP_H

#include "support.h"

enum { MOST_DEVICES = 16 };
enum { VERSION_WITH_VMM = 10020, VERSION_WITH_STREAM_IDS = 12000 };
#define RESERVABLE_IN_ALL (64 * TIB)

typedef enum VmmSupport { VMM_YES, VMM_NO, VMM_REFUSED } VmmSupport;

typedef struct Setup {
    uint64_t memory; /* Of each device. */
    uint64_t largest_reservation;
    int devices;
    int version; /* As cuDriverGetVersion gives it. */
    VmmSupport vmm;
} Setup;

/* Prints the cause and returns false if the variable is bad. */
bool setup_read(Setup *setup);

#endif
