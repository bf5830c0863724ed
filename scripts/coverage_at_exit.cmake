# Included by a coverage build. It links coverage_at_exit.c into every program and shared library.
set(hook ${PROJECT_BINARY_DIR}/coverage_at_exit.o)
execute_process(COMMAND ${CMAKE_C_COMPILER} -fPIC -fvisibility=hidden -c -o ${hook}
                        ${PROJECT_SOURCE_DIR}/tests/support/coverage_at_exit.c
                RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "cannot compile coverage_at_exit.c")
endif()
add_link_options(${hook} LINKER:--wrap=_exit,--wrap=_Exit)
