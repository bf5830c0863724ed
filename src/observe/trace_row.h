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

typedef struct trace_row {
    uint32_t thread;
    uint64_t time; /* ns since the start */
    span action;
    uint64_t address, size, stream;
    unsigned device;
    const tag_cell *tag;
    const recorded_streams *recorded; /* or NULL */
} trace_row;

/* Most rows begin as the last did. */
typedef struct row_start {
    uint32_t thread;
    uint64_t second;
    size_t length; /* 0 at first */
    char text[48];
} row_start;

/* `to` has room for LONGEST_ROW bytes. Returns the row's end. */
char *trace_row_write(char *to, const trace_row *row, row_start *last);

#endif
