# Included by a coverage build. It links coverage_at_exit.c into every program and shared library.
set(hook ${PROJECT_BINARY_DIR}/coverage_at_exit.o)
execute_process(COMMAND ${CMAKE_C_COMPILER} -fPIC -fvisibility=hidden -c -o ${hook}
                        ${PROJECT_SOURCE_DIR}/tests/support/coverage_at_exit.c
                RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "cannot compile coverage_at_exit.c")
endif()
# The hook needs the compiler's start files, and one of the tests' plug-ins is linked without them.
set(is_bare "$<STREQUAL:$<TARGET_PROPERTY:NAME>,preload_bare_plug_in>")
add_link_options("$<$<NOT:${is_bare}>:${hook};LINKER:--wrap=_exit$<COMMA>--wrap=_Exit>")
