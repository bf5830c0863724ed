file(GLOB sources CONFIGURE_DEPENDS *.c)
add_sluice_tests(graphs ${sources})
