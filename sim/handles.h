/* The opaque values that callers hold. They look like pointers but are never followed, so a dead
 * or foreign one is always recognised. */
#ifndef SIM_HANDLES_H
#define SIM_HANDLES_H

#include "support.h"

typedef enum HandleKind {
    HANDLE_STREAM = 1,
    HANDLE_EVENT,
    HANDLE_MEMORY,
    HANDLE_GRAPH,
    HANDLE_EXECUTABLE,
    HANDLE_USER_OBJECT,
    HANDLE_MODULE,
    HANDLE_FUNCTION,
    HANDLE_POOL,
    HANDLE_LIBRARY,
    HANDLE_KERNEL,
} HandleKind;

typedef struct Handles {
    HandleKind kind;
    bool recycles; /* The value removed last is the next one given out. */
    struct Slot *slots;
    size_t count, capacity, live;
    size_t first_free; /* An index plus one; 0 for none. */
} Handles;

uint64_t handles_add(Handles *handles, void *object);
void handles_remove(Handles *handles, uint64_t handle);
/* NULL unless the handle is live. */
void *handles_find(const Handles *handles, uint64_t handle);
/* The same, but NULL comes with a violation. */
void *handles_expect(const Handles *handles, const void *handle);
/* The live handle after this one, which may be dead, or with 0 the first. 0 at the end. */
uint64_t handles_next(const Handles *handles, uint64_t handle);

static inline void *handle_as_pointer(uint64_t handle) {
    return (void *)(uintptr_t)handle;
}

#endif
