/* Memory that goes around Sluice, and what is said of it at exit. */
#include "harness.h"

#include <stdlib.h>

static void map_own_memory(void) {
    setenv("SLUICE_RUN", "summary", 1);
    OK(cu.cuMemRelease(new_handle(4 * MIB)));
    (void)new_handle(2 * MIB);
    (void)new_block(MIB, new_stream()); /* whose page is Sluice's own */
}

static void destroy_a_context_with_memory(void) {
    setenv("SLUICE_RUN", "summary", 1);
    CUcontext context = new_context();
    (void)new_segment(4 * MIB);
    OK(cu.cuCtxDestroy_v2(context));
    use_device(0);
    (void)new_segment(2 * MIB);
}

static void the_driver_gets_sluices_free_pages(void) {
    CUstream stream = new_stream();
    OK(cu.cuMemFreeAsync(new_block(40 * MIB, stream), stream));
    OK(cu.cuMemFree_v2(new_segment(40 * MIB)));
    OK(cu.cuMemFreeAsync(new_block(40 * MIB, stream), stream));
    (void)new_handle(40 * MIB);
    CUdeviceptr address = 0;
    EQUAL(cu.cuMemAlloc_v2(&address, 40 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
}

static const Test tests[] = {
    {TEST(the_driver_gets_sluices_free_pages)},
    {"it_is_counted_until_released", map_own_memory,
     .prints = "2.00 MiB held; 6.00 MiB went around Sluice in 2 allocations, peak 4.00 MiB"},
    {"it_is_named_as_the_cause", map_own_memory, .prints = "maps its memory itself"},
    {TEST(destroy_a_context_with_memory), .prints = "in 2 allocations, peak 4.00 MiB"}};
TEST_MAIN(tests)
