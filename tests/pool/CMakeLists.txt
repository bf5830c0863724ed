file(GLOB sources CONFIGURE_DEPENDS *.c)
add_sluice_tests(pool ${sources})

# A program of its own, because it replaces malloc. It has one thread, and takes minutes under
# ThreadSanitizer.
if(NOT SLUICE_SANITIZE MATCHES thread)
  add_sluice_tests(failures failures/host_allocations.c failures/scenario.c failures/test_failures.c)
endif()
if(NOT SLUICE_SANITIZE)
  target_compile_definitions(failures_tests PRIVATE REPLACE_MALLOC)
endif()
