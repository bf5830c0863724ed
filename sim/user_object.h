/* User objects: a caller's destructor, called when the last reference goes. */
#ifndef SIM_USER_OBJECT_H
#define SIM_USER_OBJECT_H

#include "clock.h"

/* One reference to each. Zero is the empty list. */
typedef struct UserObjects {
    struct UserObject **items;
    size_t count, capacity;
} UserObjects;

/* With `moves`, the caller gives up `count` of its own references. */
CUresult user_objects_adopt(UserObjects *objects, CUuserObject handle, unsigned count, bool moves);
UserObjects user_objects_copy(const UserObjects *objects);
void user_objects_release(UserObjects *objects);
/* Keeps them until the clock's work has finished. Their destructors will tell the host of it. */
void user_objects_outlast(const UserObjects *objects, const Clock *clock);

#endif
