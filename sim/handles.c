#include "handles.h"

enum { INDEX_SHIFT = 4, GENERATION_SHIFT = 28, KIND_SHIFT = 44 };
enum { MOST_SLOTS = 1 << (GENERATION_SHIFT - INDEX_SHIFT) };

typedef struct Slot {
    void *object;
    size_t next_free;
    uint16_t generation;
} Slot;

static uint64_t handle_of(const Handles *handles, size_t index) {
    return (uint64_t)handles->kind << KIND_SHIFT |
           (uint64_t)handles->slots[index].generation << GENERATION_SHIFT | index << INDEX_SHIFT;
}

static size_t index_of(uint64_t handle) {
    return (handle >> INDEX_SHIFT) % MOST_SLOTS;
}

uint64_t handles_add(Handles *handles, void *object) {
    if (!handles->first_free) {
        if (handles->count == MOST_SLOTS)
            die("more than %d live handles of one kind", MOST_SLOTS);
        handles->slots =
            make_room(handles->slots, handles->count, &handles->capacity, sizeof(Slot));
        handles->slots[handles->count++] = (Slot){0};
        handles->first_free = handles->count;
    }
    size_t index = handles->first_free - 1;
    handles->first_free = handles->slots[index].next_free;
    handles->slots[index].object = object;
    handles->live++;
    return handle_of(handles, index);
}

void handles_remove(Handles *handles, uint64_t handle) {
    Slot *slot = &handles->slots[index_of(handle)];
    slot->object = NULL;
    slot->next_free = handles->first_free;
    if (!handles->recycles)
        slot->generation++;
    handles->first_free = index_of(handle) + 1;
    handles->live--;
}

void *handles_find(const Handles *handles, uint64_t handle) {
    size_t index = index_of(handle);
    if (index >= handles->count || handle_of(handles, index) != handle)
        return NULL;
    return handles->slots[index].object;
}
