#include "host_allocations.h"

#include "support/harness.h"

#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_ALLOCATIONS = 1024 };

typedef struct extent {
    uintptr_t start;
    size_t size;
} extent;

static extent code, variables;
static uint64_t calls_until_failure;
static extent allocations[MAX_ALLOCATIONS];
static _Thread_local size_t allocation_count; /* so that other threads' frees find none */

static bool contains(extent range, uintptr_t address) {
    return address - range.start < range.size;
}

static uintptr_t word_at(extent range, size_t index) {
    uintptr_t word = 0;
    memcpy(&word, (const void *)(range.start + (index * sizeof word)), sizeof word);
    return word;
}

static int find_library(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (size_t i = 0; strstr(object->dlpi_name, "libsluice.so") && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        extent range = {object->dlpi_addr + part->p_vaddr, part->p_memsz};
        if (part->p_type == PT_LOAD && part->p_flags & PF_X)
            code = range;
        if (part->p_type == PT_LOAD && part->p_flags & PF_W)
            variables = range;
    }
    return 0;
}

void watch_host_allocations(uint64_t nth_to_fail) {
    dl_iterate_phdr(find_library, NULL);
    CHECK(code.size && variables.size, "libsluice is not loaded");
    calls_until_failure = nth_to_fail;
}

/* Moves the allocations `range` points into to the front, behind the `reached` already there. */
static size_t reach_from(extent range, size_t reached) {
    for (size_t index = 0; index < range.size / sizeof(uintptr_t); index++) {
        uintptr_t word = word_at(range, index);
        for (size_t i = reached; word && i < allocation_count; i++) {
            if (!contains(allocations[i], word))
                continue;
            extent found = allocations[i];
            allocations[i] = allocations[reached];
            allocations[reached++] = found;
        }
    }
    return reached;
}

size_t unreachable_host_allocations(void) {
    CHECK(allocation_count, "no allocation of the library was seen");
    size_t reached = reach_from(variables, 0);
    for (size_t i = 0; i < reached && reached < allocation_count; i++)
        reached = reach_from(allocations[i], reached);
    return allocation_count - reached;
}

size_t words_kept_between(uintptr_t lowest, uintptr_t highest) {
    size_t count = 0;
    for (const extent *each = allocations; each < allocations + allocation_count; each++)
        for (size_t i = 0; i < each->size / sizeof(uintptr_t); i++)
            count += word_at(*each, i) - lowest <= highest - lowest;
    return count;
}

#ifdef REPLACE_MALLOC

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define CALLED_BY_LIBRARY contains(code, (uintptr_t)__builtin_return_address(0))

static bool must_fail(bool by_library) {
    if (!by_library || !calls_until_failure || --calls_until_failure)
        return false;
    note_injected_failure();
    return true;
}

static void *follow(bool by_library, void *memory, size_t size) {
    if (by_library && memory) {
        CHECK_LE(allocation_count + 1, MAX_ALLOCATIONS);
        allocations[allocation_count++] = (extent){(uintptr_t)memory, size};
    }
    return memory;
}

static void forget(const void *memory) {
    for (size_t i = 0; i < allocation_count; i++)
        if (allocations[i].start == (uintptr_t)memory)
            allocations[i] = allocations[--allocation_count];
}

void *malloc(size_t size) {
    bool watched = CALLED_BY_LIBRARY;
    return must_fail(watched) ? NULL : follow(watched, __libc_malloc(size), size);
}

void *calloc(size_t count, size_t size) {
    bool watched = CALLED_BY_LIBRARY;
    return must_fail(watched) ? NULL : follow(watched, __libc_calloc(count, size), count * size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    bool watched = CALLED_BY_LIBRARY;
    return must_fail(watched) ? NULL : follow(watched, __libc_memalign(alignment, size), size);
}

void *realloc(void *old, size_t size) {
    bool watched = CALLED_BY_LIBRARY;
    if (must_fail(watched))
        return NULL;
    forget(old);
    return follow(watched, __libc_realloc(old, size), size);
}

/* The library makes room for its block records in this way. */
int mprotect(void *memory, size_t size, int protection) {
    bool watched = CALLED_BY_LIBRARY;
    if (must_fail(watched))
        return -1;
    return (int)syscall(SYS_mprotect, follow(watched, memory, size), size, protection);
}

int munmap(void *memory, size_t size) {
    forget(memory);
    return (int)syscall(SYS_munmap, memory, size);
}

void free(void *memory) {
    forget(memory);
    __libc_free(memory);
}

#endif
