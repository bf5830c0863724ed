/* Streams, and work on them that stays unfinished until the test lets it go. */
#ifndef SLUICE_SUPPORT_STREAM_H
#define SLUICE_SUPPORT_STREAM_H

#include "driver/cuda_abi.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct stream {
    CUstream handle;
    int device;
    bool attached;
} stream;

/* A non-blocking stream on the test's device, attached if the variant says so. */
stream stream_create(void);
stream stream_create_on(int device, bool attached);

/* The legacy default stream, attached if the variant says so. */
stream stream_default(int device);

void stream_attach(stream *s);
void stream_detach(stream *s);

/* Detaches it if need be. Its queued work goes on. */
void stream_destroy(stream s);

/* Orders the work queued on `later` from now on behind that now queued on `earlier`. */
void stream_follow(stream later, stream earlier);

/* Waits for the stream. Fails if it is behind a hold. */
void stream_finish(stream s);

/* Whether the stream is behind a hold, its own or another's. */
bool stream_is_held_up(stream s);

typedef struct ticket {
    uint64_t number;
} ticket;

ticket hold(stream s);
void go(ticket held);
void go_all(void);

/* On a real GPU a hold is a wait for a gate, a word of host memory. Without gates, opening them
 * does nothing. */
void prepare_gates(void);
void open_gates(void);

#endif
