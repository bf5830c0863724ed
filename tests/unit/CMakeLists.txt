# The parts of the library that need no driver, compiled in, since libsluice hides them.
file(GLOB heap_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/heap/*.c)
add_executable(test_heap test_heap.c ${heap_sources})
target_link_libraries(test_heap PRIVATE sluice_base)
add_test(NAME unit.heap COMMAND test_heap)

add_executable(test_shrink test_shrink.c ${heap_sources})
target_link_libraries(test_shrink PRIVATE sluice_base)
add_test(NAME unit.shrink COMMAND test_shrink)

add_executable(test_map test_map.c)
target_include_directories(test_map PRIVATE ..)
target_link_libraries(test_map PRIVATE sluice_base)
add_test(NAME unit.map COMMAND test_map)
