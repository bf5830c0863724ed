/* The time that tests move by hand. */
#include "entry.h"
#include "sluice_sim.h"

#include <stdatomic.h>

#define MILLISECOND UINT64_C(1000000)
#define STEP (50 * MILLISECOND)

typedef void (*Listener)(void);

static _Atomic uint64_t now = 1000 * MILLISECOND;
static _Atomic Listener registered;

bool sluice_sim_owns_clock(void) {
    LOCKED();
    return machine_refresh() && machine()->manual_clock;
}

uint64_t sluice_sim_now(void) {
    return now;
}

void sluice_sim_on_clock_change(Listener listener) {
    registered = listener;
}

void sluice_sim_advance(uint64_t nanoseconds) {
    if (!sluice_sim_owns_clock())
        die("sluice_sim_advance needs clock=manual in SLUICE_SIM");
    while (nanoseconds > 0) {
        uint64_t step = smaller(nanoseconds, STEP);
        now += step;
        nanoseconds -= step;
        Listener listener = registered;
        if (listener)
            listener();
    }
}
