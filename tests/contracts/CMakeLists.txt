file(GLOB sources CONFIGURE_DEPENDS *.c)
add_sluice_tests(contracts ${sources} ../graphs/capturing.c)
