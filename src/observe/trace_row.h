/* The text of a trace. Users keep traces, so a column may be added at the end, but none changed. */
#ifndef SLUICE_OBSERVE_TRACE_ROW_H
#define SLUICE_OBSERVE_TRACE_ROW_H

#include "base/text.h"

#define TRACE_HEADER "Thread,Time,Action,Pointer,Size,Stream,Device,Tag,RecordedStreams\n"

enum { MAX_RECORDED_STREAMS = 64, LONGEST_ROW = 4096 };

/* A tag as it stands in a row. Only the writer uses these. NULL is no tag. */
typedef struct tag_cell {
    size_t references, length;
    char text[];
} tag_cell;

/* With one reference. NULL for an empty name, and if host memory ran out. */
tag_cell *tag_cell_create(const char *name);
void tag_cell_release(tag_cell *self);

static inline tag_cell *tag_cell_share(tag_cell *self) {
    if (self)
        self->references++;
    return self;
}

typedef struct recorded_streams {
    size_t count;
    uint64_t streams[];
} recorded_streams;

typedef enum row_action { ACTION_ALLOCATE, ACTION_FAILURE, ACTION_FREE } row_action;

typedef struct trace_row {
    uint32_t thread;
    uint64_t time; /* ns since the start */
    row_action action;
    uint64_t address, size, stream;
    unsigned device;
    const tag_cell *tag;
    const recorded_streams *recorded; /* or NULL */
} trace_row;

typedef struct row_piece {
    size_t length;
    char text[48];
} row_piece;

/* Most rows have the thread, second, stream and device of the last. All zero at first. */
typedef struct row_memory {
    uint32_t thread;
    unsigned device;
    uint64_t second, stream;
    row_piece start, place;
} row_memory;

/* `to` has room for LONGEST_ROW bytes. Returns the row's end. */
char *trace_row_write(char *to, const trace_row *row, row_memory *last);

#endif
