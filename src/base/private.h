/* What libsluice exports for the preload library of the same build. Not a public interface. */
#ifndef SLUICE_BASE_PRIVATE_H
#define SLUICE_BASE_PRIVATE_H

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

/* What the driver has served on one device, around Sluice. */
typedef struct bypass_figures {
    uint8_t uuid[16];
    uint64_t card_total;
    _Atomic uint64_t live, total; /* bytes */
} bypass_figures;

/* Has `sluice top` show them, even if no device is in use. They must live until the exit. */
void sluice_private_show_bypass(int device, const bypass_figures *figures);

#endif
