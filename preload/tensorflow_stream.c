/* TensorFlow gives its stream-ordered allocator a stream each time that it creates the device, as
 * for every session. From 2.7 to 2.10 the allocator aborts at the second time, although the stream
 * is the same. This stands in for the method, and lets that pass, as later releases do. */
#include "libraries.h"
#include "real.h"

#include <pthread.h>
#include <stdlib.h>

/* tensorflow::GpuCudaMallocAsyncAllocator::SetStreamAndPreallocateMemory(void *) */
#define SET_STREAM "_ZN10tensorflow27GpuCudaMallocAsyncAllocator29SetStreamAndPreallocateMemoryEPv"

typedef void stream_setter(void *allocator, const CUstream *stream);
__attribute__((visibility("default"))) stream_setter set_stream_once __asm__(SET_STREAM);

typedef struct pairing {
    void *allocator; /* lasts as long as the process */
    CUstream stream;
} pairing;

/* Guards `pairings`. It ranks before every other lock, since the method may allocate. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(pairing) pairings;

static bool was_paired(pairing wanted) {
    for (size_t i = 0; i < pairings.count; i++)
        if (pairings.items[i].allocator == wanted.allocator &&
            pairings.items[i].stream == wanted.stream)
            return true;
    return false;
}

static stream_setter *tensorflows_own(void) {
    stream_setter *found = NULL;
    library_list loaded;
    (void)libraries_list(&loaded);
    for (size_t i = 0; i < loaded.count && !found; i++) {
        stream_setter *each = loaded_symbol(loaded.items[i].dlpi_name, SET_STREAM);
        found = each == set_stream_once ? NULL : each;
    }
    free(loaded.items);
    return found;
}

void set_stream_once(void *allocator, const CUstream *stream) {
    stream_setter *own = tensorflows_own();
    pairing given = {allocator, *stream};
    pthread_mutex_lock(&mutex);
    if (own && !was_paired(given)) {
        own(allocator, stream);
        if (ARRAY_RESERVE(&pairings, 1))
            pairings.items[pairings.count++] = given;
    }
    pthread_mutex_unlock(&mutex);
}
