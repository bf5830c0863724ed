/* gcov writes its counts in exit, which _exit skips. In a coverage build _exit becomes quick_exit,
 * whose only handlers write the counts of each program and library. */
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming,misc-use-internal-linkage):
 * the names are gcov's and the linker's. */
void __gcov_dump(void);

__attribute__((constructor)) static void keep_counts_at_quick_exit(void) {
    if (at_quick_exit(__gcov_dump) != 0)
        abort();
}

void __wrap__exit(int status) {
    quick_exit(status);
}

void __wrap__Exit(int status) {
    quick_exit(status);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming,misc-use-internal-linkage)
 */
