/* Uses an installed Sluice. It is compiled both as C99 and as C++. */
#include <sluice.h>

#include <stdio.h>

int main(void) {
    void *block = NULL;
    sluice_stats stats;
    stats.size = sizeof stats;
    if (sluice_configure("driver=sim") != SLUICE_OK ||
        sluice_alloc(&block, 1000, 0, NULL) != SLUICE_OK ||
        sluice_get_stats(0, &stats) != SLUICE_OK || sluice_free(block, NULL) != SLUICE_OK) {
        (void)fprintf(stderr, "%s\n", sluice_last_error());
        return 1;
    }
    printf("%llu bytes in use\n", (unsigned long long)stats.in_use);
    return 0;
}
