/* Fills a pool, frees every second block, and then gets one block as large as all the holes. */
#include <sluice.h>

#include <stdio.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)

enum { DEVICE = 0, BLOCKS = 16 };

static void check(sluice_status status) {
    if (status == SLUICE_OK)
        return;
    fprintf(stderr, "%s\n", sluice_last_error());
    exit(1);
}

static void show(const char *moment) {
    sluice_stats stats;
    stats.size = sizeof stats;
    check(sluice_get_stats(DEVICE, &stats));
    printf("%s: %zu MiB in use, %zu MiB held\n", moment, (size_t)stats.in_use / MIB,
           (size_t)stats.held / MIB);
}

int main(void) {
    sluice_stream stream = NULL; /* the default stream; any cudaStream_t will do */
    void *blocks[BLOCKS];
    void *large = NULL;
    check(sluice_configure("limit=256MiB"));

    for (int i = 0; i < BLOCKS; i++)
        check(sluice_alloc(&blocks[i], 16 * MIB, DEVICE, stream));
    show("full");

    for (int i = 0; i < BLOCKS; i += 2)
        check(sluice_free(blocks[i], stream));
    show("eight holes of 16 MiB");

    check(sluice_alloc(&large, 128 * MIB, DEVICE, stream));
    show("one block of 128 MiB");

    check(sluice_free(large, stream));
    for (int i = 1; i < BLOCKS; i += 2)
        check(sluice_free(blocks[i], stream));
    check(sluice_trim(DEVICE, 0, SLUICE_WAIT, NULL));
    show("freed and trimmed");
    return 0;
}
