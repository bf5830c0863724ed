file(GLOB sources CONFIGURE_DEPENDS *.c)
add_sluice_tests(gaps ${sources} ../graphs/capturing.c)
