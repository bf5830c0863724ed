file(GLOB sources CONFIGURE_DEPENDS *.c)
add_sluice_tests(pool ${sources})
