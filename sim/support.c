#include "support.h"

#include "sluice_sim.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_bool tolerated;
static atomic_uint_least64_t violations;

void *allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        die("out of host memory");
    return memory;
}

void *make_room(void *array, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return array;
    *capacity = count ? 2 * count : 1;
    void *grown = realloc(array, *capacity * item_size);
    if (!grown)
        die("out of host memory");
    return grown;
}

__attribute__((format(printf, 2, 0))) static void print(const char *prefix, const char *format,
                                                        va_list arguments) {
    char text[512];
    (void)vsnprintf(text, sizeof text, format, arguments);
    (void)fprintf(stderr, "sluice-sim: %s%s\n", prefix, text);
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print("", format, arguments);
    va_end(arguments);
    abort();
}

void violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print("violation: ", format, arguments);
    va_end(arguments);
    if (!tolerated)
        abort();
    violations++;
}

void sluice_sim_tolerate_violations(bool enabled) {
    tolerated = enabled;
}

uint64_t sluice_sim_violations(void) {
    return violations;
}
