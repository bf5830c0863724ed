/* Physical memory that several processes see: its contents move into a memory file. */
#ifndef SIM_SHARE_H
#define SIM_SHARE_H

#include "mapping.h"

/* The memory's file, which stays open until the memory is released. */
CUresult share_file(Physical *physical, int *file);
/* A new descriptor. While it or an import of it lives, the memory stays charged to the card. */
CUresult share_export(Physical *physical, int *descriptor);
/* The caller keeps the descriptor, and owns the first reference to the memory. */
CUresult share_import(int descriptor, Physical **physical);

/* For memory whose last reference in this process has gone. */
void share_release(const Physical *physical);
/* Refunds the released memory that no other process or descriptor still keeps. */
void share_collect(void);

#endif
