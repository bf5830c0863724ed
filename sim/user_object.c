#include "user_object.h"

#include "entry.h"
#include "handles.h"
#include "schedule.h"

#include <limits.h>
#include <stdlib.h>

typedef struct UserObject {
    uint64_t handle;
    Callback destructor;
    size_t callers_references, drivers_references;
    Clock launches;
} UserObject;

typedef struct Launch {
    Deferred deferred;
    UserObjects objects;
} Launch;

static Handles handles = {.kind = HANDLE_USER_OBJECT};

static void destroy_if_unused(UserObject *object) {
    if (object->callers_references || object->drivers_references)
        return;
    clock_show_host(&object->launches);
    lock_call_after(object->destructor);
    handles_remove(&handles, object->handle);
    clock_clear(&object->launches);
    free(object);
}

static void add(UserObjects *objects, UserObject *object) {
    objects->items =
        make_room(objects->items, objects->count, &objects->capacity, sizeof(UserObject *));
    objects->items[objects->count++] = object;
    object->drivers_references++;
}

static bool is_count(unsigned count) {
    return count > 0 && count <= INT_MAX;
}

static CUresult take_from_caller(UserObject *object, unsigned count) {
    if (count > object->callers_references) {
        violation("%s gives up %u references to a user object, and the caller owns %zu",
                  call_name(), count, object->callers_references);
        return CUDA_ERROR_INVALID_VALUE;
    }
    object->callers_references -= count;
    return CUDA_SUCCESS;
}

CUresult user_objects_adopt(UserObjects *objects, CUuserObject handle, unsigned count, bool moves) {
    UserObject *object = handles_expect(&handles, handle);
    REQUIRE(object && is_count(count), CUDA_ERROR_INVALID_VALUE);
    if (moves)
        TRY(take_from_caller(object, count));
    add(objects, object);
    return CUDA_SUCCESS;
}

UserObjects user_objects_copy(const UserObjects *objects) {
    UserObjects copy = {0};
    for (size_t i = 0; i < objects->count; i++)
        add(&copy, objects->items[i]);
    return copy;
}

void user_objects_release(UserObjects *objects) {
    for (size_t i = 0; i < objects->count; i++) {
        objects->items[i]->drivers_references--;
        destroy_if_unused(objects->items[i]);
    }
    free(objects->items);
    *objects = (UserObjects){0};
}

static void end_launch(Deferred *deferred) {
    user_objects_release(&((Launch *)deferred)->objects);
    free(deferred);
}

void user_objects_outlast(const UserObjects *objects, const Clock *clock) {
    for (size_t i = 0; i < objects->count; i++)
        clock_merge(&objects->items[i]->launches, clock);
    if (objects->count == 0 || !clock_hold(clock))
        return;
    Launch *launch = allocate(sizeof *launch);
    launch->deferred.run_and_free = end_launch;
    launch->objects = user_objects_copy(objects);
    schedule_defer(&launch->deferred, clock);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
    ENTER(cuUserObjectCreate);
    REQUIRE(object && destroy && is_count(references) && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC,
            CUDA_ERROR_INVALID_VALUE);
    UserObject *created = allocate(sizeof *created);
    created->handle = handles_add(&handles, created);
    created->destructor = (Callback){destroy, data};
    created->callers_references = references;
    *object = handle_as_pointer(created->handle);
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    ENTER(cuUserObjectRelease);
    UserObject *found = handles_expect(&handles, object);
    REQUIRE(found && is_count(count), CUDA_ERROR_INVALID_VALUE);
    TRY(take_from_caller(found, count));
    destroy_if_unused(found);
    return CUDA_SUCCESS;
}
