/* The route that the installed PyTorch will take. The Python package chooses it, so that is asked.
 */
#ifndef SLUICE_DOCTOR_PYTORCH_H
#define SLUICE_DOCTOR_PYTORCH_H

#include "base/text.h"

/* All the texts are safe for a terminal. */
typedef struct pytorch_route {
    escaped_name words; /* empty for a build without CUDA, which is left alone */
    bool lacks_adapter;
    escaped_name cause, fix; /* of that lack */
} pytorch_route;

/* `found` must be zeros. */
void find_pytorch_route(pytorch_route *found);

#endif
