/* One fill, copy or kernel. */
#ifndef SIM_WORK_H
#define SIM_WORK_H

#include "stream.h"

typedef enum WorkKind { WORK_FILL, WORK_COPY_IN, WORK_COPY_OUT, WORK_COUNT_WRONG } WorkKind;

typedef struct Work {
    WorkKind kind;
    uint64_t address, size;
    uint32_t word;             /* To fill with, or to expect. */
    const unsigned char *from; /* Host memory to copy in. */
    unsigned char *to;         /* Host memory to copy out to. */
    uint64_t counter;          /* The address to add the count to. */
} Work;

/* Checks the work, and runs it now or once its holds are let go. */
CUresult work_queue(const Work *work, Stream *stream);

#endif
