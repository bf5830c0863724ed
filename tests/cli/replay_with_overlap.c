/* `sluice replay` over a broken allocator, to show that --verify can fail: the second block is the
 * last 512 usable bytes of the first. */
#include "base/size.h"
#include "replay/replay.h"
#include "sluice.h"

#include <dlfcn.h>

enum { OVERLAP = 512 };

static char *tail_of_first_block;
static unsigned allocations;

sluice_status sluice_alloc(void **ptr, size_t size, int device, sluice_stream stream) {
    if (++allocations == 2) {
        *ptr = tail_of_first_block;
        return SLUICE_OK;
    }
    sluice_status status = sluice_alloc_aligned(ptr, size, OVERLAP, device, stream);
    if (allocations == 1)
        tail_of_first_block = (char *)*ptr + round_up(size, OVERLAP) - OVERLAP;
    return status;
}

sluice_status sluice_free(void *ptr, sluice_stream stream) {
    if (ptr == tail_of_first_block) {
        tail_of_first_block = NULL;
        return SLUICE_OK;
    }
    sluice_status (*real_free)(void *, sluice_stream) = NULL;
    *(void **)&real_free = dlsym(RTLD_NEXT, "sluice_free");
    return real_free(ptr, stream);
}

int main(int argc, char **argv) {
    return replay_command(argc, argv);
}
