/* Sluice, through its public interface. */
#include "allocator.h"

#include <limits.h>
#include <stdio.h>

static int alloc_block(void *context, void **block, size_t size, sluice_stream stream) {
    (void)context;
    return (int)sluice_alloc(block, size, 0, stream);
}

static int alloc_owned_block(void *context, void **block, size_t size, sluice_stream stream) {
    (void)context;
    return (int)sluice_alloc_under(block, size, 0, stream, SLUICE_STREAM_OWNED(0), NULL, 0);
}

static int free_block(void *context, void *block, sluice_stream stream) {
    (void)context;
    return (int)sluice_free(block, stream);
}

static int attach_stream(sluice_stream stream) {
    return (int)sluice_attach_stream(0, stream);
}

/* Attaching starts the device. This does no more, so that cold times compare. */
static int start_device(sluice_stream stream) {
    (void)stream;
    return (int)sluice_get_backend(0, NULL, NULL);
}

sluice_status allocator_open_sluice(allocator *subject, const char *driver, const char *options,
                                    sluice_use use, failure *why) {
    *subject = (allocator){
        .calls = {.alloc = use == USE_OWNED ? alloc_owned_block : alloc_block, .free = free_block},
        .last_error = sluice_last_error,
        .prepare = use == USE_UNATTACHED ? start_device : attach_stream,
        .is_sluice = true,
    };
    /* Trials are meant to fail. */
    (void)sluice_expect_oom(1);
    char driver_option[PATH_MAX];
    (void)snprintf(driver_option, sizeof driver_option, "driver=%s", driver);
    TRY(allocator_check(subject, (int)sluice_configure(driver_option), why));
    return allocator_check(subject, (int)sluice_configure(options), why);
}
