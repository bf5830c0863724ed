/* What is said at exit of memory that a program maps itself. */
#include "harness.h"

#include <stdlib.h>

static void map_own_memory(void) {
    setenv("SLUICE_RUN", "summary", 1);
    OK(cu.cuMemRelease(new_handle(4 * MIB)));
    (void)new_handle(2 * MIB);
    (void)new_block(MIB, new_stream()); /* whose page is Sluice's own */
}

static const Test tests[] = {
    {"it_is_counted_until_released", map_own_memory,
     .prints = "2.00 MiB held; 6.00 MiB went around Sluice in 2 allocations, peak 4.00 MiB"},
    {"it_is_named_as_the_cause", map_own_memory, .prints = "maps its memory itself"}};
TEST_MAIN(tests)
