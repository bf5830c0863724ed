/* What every part of the simulator uses. */
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include "driver/cuda_abi.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIB (UINT64_C(1) << 20)
#define TIB (UINT64_C(1) << 40)
#define GRANULARITY (2 * MIB)

#define TRY(expression)                                                                            \
    do {                                                                                           \
        CUresult tried = (expression);                                                             \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return error;                                                                          \
    } while (0)

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t round_up(uint64_t value, uint64_t power_of_two) {
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline uint64_t scramble(uint64_t value) {
    value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ (value >> 29);
}

/* Zeroed host memory. These two abort if there is none. */
void *allocate(size_t size);
/* Returns `array` with room for one item after the first `count`. */
void *make_room(void *array, size_t count, size_t *capacity, size_t item_size);

/* For when the simulation cannot go on, such as a misused control. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For what a real driver would answer with corruption or a crash. */
void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
