/* What libsluice exports for the preload library of the same build. Not a public interface. */
#ifndef SLUICE_BASE_PRIVATE_H
#define SLUICE_BASE_PRIVATE_H

#include "base/card_id.h"
#include "base/extent.h"
#include "base/gate.h"
#include "base/settings.h"

#include <stdatomic.h>

/* The settings in effect. It does not start CUDA. */
sluice_status sluice_private_get_settings(settings *values);

/* Whether this thread is in the library's start, where it loads the driver and finds its calls. */
bool sluice_private_is_starting(void);

void sluice_private_log(sluice_log_level level, const char *message);

/* A context fence would ruin any open capture, so Sluice records one only after it has been told
 * that every capture in the process is seen, and that none is open. Forbidding them returns once
 * none is under way. */
void sluice_private_allow_context_fences(bool allowed);

/* Whether every context that the process makes is reported. If not, each wait counts them. */
void sluice_private_vouch_for_contexts(bool reports_all);

/* With a gate, live pages move to the host and back. The calls must live until the exit. */
void sluice_private_set_gate(const gate_calls *gate);

/* Before a kernel, a graph, a copy or a fill, outside the gate. It waits while the process has
 * stepped aside, until its pages are back. */
void sluice_private_before_work(void);

/* Makes the blocks that it names hotter. */
void sluice_private_warm(const memory_use *use);

/* The same, around a launch on a stream that is not capturing, which may be timed. */
struct timing *sluice_private_before_launch(const memory_use *use, void *stream);
void sluice_private_after_launch(struct timing *begun, bool has_launched);

/* The mover would otherwise ask for those times while the reset destroys their events. */
void sluice_private_drop_timings(int device);

#ifdef SLUICE_CHECKED
/* For tests: what the mover does after a sample, on the calling thread, and then the next sample
 * begins. Returns whether a page has moved. */
bool sluice_test_rebalance(const gate_calls *gate, bool has_fitted);
#endif

/* Of one call that the driver refuses for lack of memory. It starts as all zero. */
typedef struct refusals {
    unsigned after_making_room, beside_room;
    bool next_is_final;
} refusals;

/* The driver has refused that much. Asks the other processes on the card for what it lacks. The
 * caller then tries again, and comes back if it is refused, unless `next_is_final`. */
void sluice_private_ask_neighbours(int device, uint64_t size, refusals *so_far);

/* What the driver has served on one device, around Sluice. */
typedef struct bypass_figures {
    card_id card;
    uint64_t card_total;
    _Atomic uint64_t live, total; /* bytes */
} bypass_figures;

/* Has `sluice top` show them, even if no device is in use. They must live until the exit. */
void sluice_private_show_bypass(int device, const bypass_figures *figures);

/* ---- Pointers. Of memory that is not on pages, these know nothing. ---- */

/* The primary context of the device that the address is mapped for, or NULL. */
void *sluice_private_context_of(uint64_t address);

bool sluice_private_find_extent(uint64_t address, extent *found);

/* The pages of the live blocks in that range stay as they are until those are freed. */
void sluice_private_pin(uint64_t address, uint64_t size);

typedef struct ipc_bytes {
    char bytes[64];
} ipc_bytes;

typedef enum ipc_maker { MADE_BY_DRIVER, MADE_HERE, MADE_BY_ANOTHER_SLUICE } ipc_maker;

sluice_status sluice_private_make_ipc_handle(const extent *offered, ipc_bytes *handle);
ipc_maker sluice_private_maker_of_ipc_handle(const ipc_bytes *handle);
sluice_status sluice_private_open_ipc_handle(const ipc_bytes *handle, int device, void *context,
                                             uint64_t *address);

/* These first wait for the work of the context that opened it, unless the caller has. The second
 * closes all of a context's or, with NULL, of the device's. */
sluice_status sluice_private_close_ipc_handle(uint64_t address, bool has_waited);
void sluice_private_close_ipc_handles(int device, void *context);

/* A context that is neither a primary nor a green one, before any work is queued in it. It does not
 * start the library. False if host memory ran out. */
bool sluice_private_note_context(void *context, unsigned long long id, int device);

/* Before such a context is destroyed. If its streams may have used a block, this waits for them. */
void sluice_private_forget_context(void *context);

#endif
