/* Streams that share a relay wait for each other's frees, so a relay changes hands only when it is
 * idle, unless all are busy. */
#include "relays.h"

#include "devices.h"

#include <pthread.h>

enum { MOST_RELAYS = 256 }; /* of a device */

typedef struct relay {
    CUstream own, foreign;
    CUcontext context;
    pthread_t thread; /* which tells per-thread streams apart */
} relay;

typedef struct relay_list {
    relay items[MOST_RELAYS];
    size_t count;
} relay_list;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards `lists`; before libsluice's */
static relay_list lists[MAX_DEVICES];

static bool stands_for(const relay *self, const stream_facts *foreign) {
    return self->foreign == foreign->stream && self->context == foreign->context &&
           (foreign->stream != CU_STREAM_PER_THREAD || pthread_equal(self->thread, pthread_self()));
}

/* Its place, which is the count if a new one is needed. */
static size_t find_usable(const relay_list *list, const stream_facts *foreign) {
    for (size_t i = 0; i < list->count; i++)
        if (stands_for(&list->items[i], foreign))
            return i;
    for (size_t i = 0; i < list->count; i++)
        if (call_beside_captures(real_driver()->cuStreamQuery, list->items[i].own) == CUDA_SUCCESS)
            return i;
    return list->count < MOST_RELAYS ? list->count : (uintptr_t)foreign->stream % (MOST_RELAYS - 1);
}

static CUresult choose(int device, const stream_facts *foreign, CUstream *found) {
    relay_list *list = &lists[device];
    size_t place = find_usable(list, foreign);
    relay *chosen = &list->items[place];
    if (place == list->count) {
        TRY_CUDA(device_make_stream(device, &chosen->own));
        list->count++;
    }
    *chosen = (relay){chosen->own, foreign->stream, foreign->context, pthread_self()};
    *found = chosen->own;
    return CUDA_SUCCESS;
}

CUresult relay_for(int device, const stream_facts *foreign, CUstream *found) {
    pthread_mutex_lock(&mutex);
    CUresult result = choose(device, foreign, found);
    pthread_mutex_unlock(&mutex);
    return result;
}

void relays_before_reset(int device) {
    pthread_mutex_lock(&mutex);
    for (relay_list *list = &lists[device]; list->count > 0;)
        device_drop_stream(device, list->items[--list->count].own);
    pthread_mutex_unlock(&mutex);
}
