# The parts of the library that need no driver, compiled in, since libsluice hides them.
file(GLOB heap_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/heap/*.c)
add_executable(test_heap test_heap.c ${heap_sources})
target_link_libraries(test_heap PRIVATE sluice_base)
add_test(NAME unit.heap COMMAND test_heap)

add_executable(test_shrink test_shrink.c ${heap_sources})
target_link_libraries(test_shrink PRIVATE sluice_base)
add_test(NAME unit.shrink COMMAND test_shrink)

foreach(part map siphash host_memory thread turnstile)
  add_executable(test_${part} test_${part}.c)
  target_include_directories(test_${part} PRIVATE ..)
  target_link_libraries(test_${part} PRIVATE sluice_base)
  add_test(NAME unit.${part} COMMAND test_${part})
endforeach()
target_sources(test_host_memory PRIVATE ${PROJECT_SOURCE_DIR}/src/driver/host_memory.c)
target_sources(test_turnstile PRIVATE ${PROJECT_SOURCE_DIR}/src/process/turnstile.c)
set_tests_properties(unit.turnstile PROPERTIES TIMEOUT 60)
