#include "uses.h"

#include <string.h>

/* In the list that a launch may have in place of its parameters. */
enum { EXTRA_END, EXTRA_BUFFER, EXTRA_BUFFER_SIZE };

/* No kernel takes more. The list is read before the driver has judged it. */
enum { MOST_BYTES_OF_PARAMETERS = 32768 };

/* Structs hold pointers too, so every word is looked at. */
static void add_words(found_use *self, const char *bytes, size_t size) {
    for (size_t at = 0; bytes && at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, sizeof word);
        if (word >> 32U && !(word >> 57U) && self->use.count < MOST_WORDS_OF_A_USE)
            self->words[self->use.count++] = word;
    }
}

static void add_buffer(found_use *self, void *const *extra) {
    const char *buffer = NULL;
    const size_t *size = NULL;
    for (; (uintptr_t)extra[0] != EXTRA_END; extra += 2) {
        buffer = (uintptr_t)extra[0] == EXTRA_BUFFER ? extra[1] : buffer;
        size = (uintptr_t)extra[0] == EXTRA_BUFFER_SIZE ? extra[1] : size;
    }
    if (size && *size <= MOST_BYTES_OF_PARAMETERS)
        add_words(self, buffer, *size);
}

/* A launch takes either kind of handle, and each has its own call. */
static void add_parameters(found_use *self, CUfunction function, void *const *parameters) {
    size_t offset = 0;
    size_t size = 0;
    bool is_function = REAL(cuFuncGetParamInfo, function, 0, &offset, &size) == CUDA_SUCCESS;
    for (size_t i = 0; (is_function ? REAL(cuFuncGetParamInfo, function, i, &offset, &size)
                                    : REAL(cuKernelGetParamInfo, (CUkernel)function, i, &offset,
                                           &size)) == CUDA_SUCCESS;
         i++)
        add_words(self, parameters[i], size);
}

void find_kernels_use(found_use *self, CUfunction function, const launch_shape *shape,
                      void *const *parameters, void *const *extra) {
    uint64_t groups = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    self->use =
        (memory_use){(uintptr_t)function, shape->shared_bytes, groups, .words = self->words};
    if (function && parameters)
        add_parameters(self, function, parameters);
    else if (extra)
        add_buffer(self, extra);
}

void find_copys_use(found_use *self, uint64_t to, uint64_t from) {
    self->use = (memory_use){.words = self->words};
    add_words(self, (const char *)(const uint64_t[]){to, from}, 2 * sizeof(uint64_t));
}
