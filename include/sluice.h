/* Sluice: a stream-ordered allocator for CUDA device memory.
 *
 * Every function may be called from any thread, with any context current or none, and leaves the
 * current context as it was. A failed call changes no live block, and sluice_last_error says why
 * it failed. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Takes a cudaStream_t or a CUstream. NULL is the legacy default stream of the device named in the
 * call, or of the block's device. */
typedef struct CUstream_st *sluice_stream;

/* The numbers never change. */
typedef enum sluice_status {
    SLUICE_OK = 0,
    SLUICE_OUT_OF_MEMORY = 1,
    SLUICE_INVALID_ARGUMENT = 2,
    SLUICE_INVALID_POINTER = 3, /* not the start of a live block */
    SLUICE_INVALID_DEVICE = 4,
    SLUICE_INVALID_SETTING = 5,
    SLUICE_NO_DRIVER = 6,    /* the CUDA driver is missing, or found no GPU */
    SLUICE_DRIVER_ERROR = 7, /* a driver call failed; the message names it */
    SLUICE_UNSUPPORTED = 8,
    SLUICE_OUT_OF_HOST_MEMORY = 9
} sluice_status;

/* Applies settings such as "limit=20GiB,slack=0" over $SLUICE, key by key, and all or none of them.
 * It does not start CUDA. Once a device is in use, a change to `driver`, `backend` or
 * `deterministic` is refused. */
sluice_status sluice_configure(const char *options);

/* Allocates a block, aligned to 512 bytes, for work queued on `stream` from now on. Size 0 gives
 * NULL and success. On failure *ptr is NULL. */
sluice_status sluice_alloc(void **ptr, size_t size, int device, sluice_stream stream);

/* The same, aligned to a power of two of up to 1 GiB. */
sluice_status sluice_alloc_aligned(void **ptr, size_t size, size_t alignment, int device,
                                   sluice_stream stream);

/* Frees a block once the work now queued on `stream` is done, without waiting for it. Work on any
 * other stream, the allocating one included, must be ordered before that point by the caller, or
 * be declared with sluice_record_stream. Freeing NULL succeeds. */
sluice_status sluice_free(void *ptr, sluice_stream stream);

/* Declares that a block is also used on `stream`. For an attached stream this covers all work
 * queued until the block is freed; for any other stream, the work queued so far. */
sluice_status sluice_record_stream(void *ptr, sluice_stream stream);

/* Any stream is safe without set-up, at the cost of a few driver calls each time. Attaching one is
 * a promise to detach it before it is destroyed or captured; in return a free, and an allocation
 * that hits, make no driver call. Attachments nest. The per-thread default stream cannot be
 * attached. */
sluice_status sluice_attach_stream(int device, sluice_stream stream);
sluice_status sluice_detach_stream(int device, sluice_stream stream);

/* A flag of sluice_trim: first wait for the work behind pending frees. */
#define SLUICE_WAIT 1U

/* Gives free pages back to the driver until at most `keep` bytes are held, or none is left to
 * give. `released` may be NULL. */
sluice_status sluice_trim(int device, size_t keep, unsigned flags, size_t *released);

/* Set `size` to sizeof(sluice_stats) before the call. Amounts are bytes. */
typedef struct sluice_stats {
    size_t size;
    uint64_t in_use;             /* requested by the live blocks */
    uint64_t held;               /* taken from the driver */
    uint64_t peak_in_use;        /* with several streams, may err by 1 MiB a stream */
    uint64_t peak_held;
    uint64_t limit;              /* the cap on `held`, or 0 for none */
    uint64_t trapped;            /* not in use, on pages that hold live blocks */
    uint64_t pending;            /* freed, behind work not yet seen to finish */
    uint64_t allocations;        /* successful ones, ever */
    uint64_t largest_allocation;
    uint64_t pages_moved;
    uint64_t host_waits;         /* times that an allocation waited for the GPU */
    uint64_t driver_calls;       /* made by Sluice in this process, for any device */
} sluice_stats;

/* Reads a device's counters. It makes no context: an unused device reads as zeros. */
sluice_status sluice_get_stats(int device, sluice_stats *stats);

/* Restarts peak_in_use and peak_held from their present values, and largest_allocation from 0. */
sluice_status sluice_reset_peaks(int device);

/* Set `size` to sizeof(sluice_block_info) before the call. */
typedef struct sluice_block_info {
    size_t size;
    uint64_t requested;
    uint64_t usable; /* at least `requested`; the caller may use all of it */
    int device;
} sluice_block_info;

/* Describes the live block that starts at `ptr`. */
sluice_status sluice_get_block_info(const void *ptr, sluice_block_info *info);

/* Names the device's back end, "vmm" or "plain", and says why it was chosen. It starts the device
 * if need be. The texts last as long as the process; either pointer may be NULL. */
sluice_status sluice_get_backend(int device, const char **name, const char **reason);

typedef enum sluice_log_level {
    SLUICE_LOG_ERROR = 1,
    SLUICE_LOG_WARN = 2,
    SLUICE_LOG_INFO = 3,
    SLUICE_LOG_DEBUG = 4
} sluice_log_level;

typedef void (*sluice_log_callback)(sluice_log_level level, const char *message, void *user);

/* Sends what the `log` setting lets through to `callback`, or with NULL to standard error. The
 * callback runs with no lock held, and may call Sluice. */
sluice_status sluice_set_log_callback(sluice_log_callback callback, void *user);

/* This thread's last failure in words, or "" if it had none. Good until the thread's next one. */
const char *sluice_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
