/* An address cannot be remapped atomically, so live pages move only while no work runs. The gate is
 * the preload library's way to see to that. */
#ifndef SLUICE_BASE_GATE_H
#define SLUICE_BASE_GATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_WORDS_OF_A_USE = 512 };

/* One kernel, copy or fill. */
typedef struct memory_use {
    uint64_t kernel; /* its handle, or 0 */
    unsigned shared_bytes;
    uint64_t groups; /* of threads, in its grid; or 0 */
    size_t count;
    const uint64_t *words; /* those of its arguments that could be addresses */
} memory_use;

typedef struct gate_calls {
    /* False once the program has a way round it. That is for good. */
    bool (*sees_all)(void);
    /* Holds back new work, and waits for all that is queued on any device. False, with the gate
     * open again, during a capture or if that takes too long. It is called with no lock held.
     * A thread that is held back may have a lock that the caller goes on to want, so after a while
     * such a thread opens it again. */
    bool (*close)(void);
    /* Keeps it closed until `open`. False if it has been opened since `close`. */
    bool (*lock)(void);
    /* After every `close` that succeeded, on the same thread. */
    void (*open)(void);
    /* While this is on, it reports the memory that each call names, by sluice_private_warm. */
    void (*sample)(bool is_on);
    /* Whether a graph whose nodes it cannot read was launched in a sample, since the last call. */
    bool (*has_missed_a_use)(void);
} gate_calls;

#endif
