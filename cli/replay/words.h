#ifndef SLUICE_REPLAY_WORDS_H
#define SLUICE_REPLAY_WORDS_H

#include <stdint.h>

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

#endif
