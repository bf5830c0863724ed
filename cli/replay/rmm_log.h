/* The rows of RMM's allocation log: `Thread,Time,Action,Pointer,Size,Stream`. */
#ifndef SLUICE_REPLAY_RMM_LOG_H
#define SLUICE_REPLAY_RMM_LOG_H

#include "replay/csv.h"

/* The columns that a replay needs. Only the stream's may be absent. */
typedef enum rmm_column { RMM_ACTION, RMM_POINTER, RMM_SIZE, RMM_STREAM, RMM_COLUMNS } rmm_column;

typedef struct rmm_header {
    size_t position[RMM_COLUMNS]; /* among a row's cells, or SIZE_MAX */
    size_t width;
    char thousands; /* the sizes' thousands separator, once known */
} rmm_header;

typedef enum rmm_action { RMM_END, RMM_ALLOCATE, RMM_FREE, RMM_ALLOCATE_FAILURE } rmm_action;

typedef struct rmm_row {
    rmm_action action;
    uint64_t pointer;
    uint64_t size;
    uint64_t stream;
} rmm_row;

/* Skips what lies above the header, and sets the table's separator. */
sluice_status rmm_read_header(csv *table, rmm_header *header, failure *why);

/* Skips blank rows and repeats of the header. */
sluice_status rmm_read_row(csv *table, rmm_header *header, rmm_row *row, failure *why);

#endif
