/* Programs are written for TensorFlow's default allocator. This gives the allocators that Sluice
 * switches it to what they lack beside that one: they keep to a limit, wait for memory that is
 * about to be freed, survive a second session, and count their bytes. */
#ifndef SLUICE_PRELOAD_TENSORFLOW_ALLOCATOR_H
#define SLUICE_PRELOAD_TENSORFLOW_ALLOCATOR_H

#include <stdbool.h>
#include <stdint.h>

/* What TensorFlow made an allocator for. Several may share a GPU. */
typedef struct logical_device {
    int number; /* as in "GPU:0" */
    uint64_t size;
    bool is_limited; /* the program chose `size`; else it is only what was free at the start */
} logical_device;

/* Before the allocator's first use. Any other kind of allocator, or one that has been completed
 * already, stays as it is. */
void tensorflow_allocator_complete(void *allocator, logical_device device);

#endif
