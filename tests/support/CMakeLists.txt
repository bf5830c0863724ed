add_library(sluice_test_support STATIC block.c card.c check.c process.c step.c stream.c test.c)
target_include_directories(sluice_test_support PUBLIC .. ${PROJECT_SOURCE_DIR}/sim)
target_compile_definitions(sluice_test_support PRIVATE SIMULATOR_PATH="$<TARGET_FILE:sluice_sim>")
target_link_libraries(sluice_test_support PUBLIC sluice sluice_replay Threads::Threads
                                                 ${CMAKE_DL_LIBS})
add_dependencies(sluice_test_support sluice_sim)

# Builds PART_tests from the sources that follow. CTest asks the program for its variants each time
# it starts, and runs each as PART.VARIANT.
function(add_sluice_tests part)
  add_executable(${part}_tests ${ARGN})
  target_link_libraries(${part}_tests PRIVATE sluice_test_support)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${part}_variants.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "set(part ${part})
set(program [[$<TARGET_FILE:${part}_tests>]])
include([[${PROJECT_SOURCE_DIR}/tests/support/add_variants.cmake]])
")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()
