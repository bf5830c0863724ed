/* Replaces malloc and its kin, to fail and to follow the calls that libsluice makes. Under a
 * sanitizer, which replaces them itself, nothing is followed. For one calling thread. */
#ifndef SLUICE_FAILURES_HOST_ALLOCATIONS_H
#define SLUICE_FAILURES_HOST_ALLOCATIONS_H

#include <stddef.h>
#include <stdint.h>

/* Follows the library's allocations from now on, and fails the nth, or with 0 none. */
void watch_host_allocations(uint64_t nth_to_fail);

/* How many live ones the library's variables do not lead to. A stale pointer can hide one. */
size_t unreachable_host_allocations(void);

/* How many words in the live ones have a value in this range. */
size_t words_kept_between(uintptr_t lowest, uintptr_t highest);

#endif
