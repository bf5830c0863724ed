add_library(sluice_costly_jobs STATIC src/costly_jobs.c)
target_include_directories(sluice_costly_jobs INTERFACE src)
target_link_libraries(sluice_costly_jobs PUBLIC sluice sluice_replay)

# The shims in src/ are not built here: run.py builds them against the libraries that it finds.
add_executable(sluice-bench
  src/allocator_driver_pool.c src/allocator_shim.c src/allocator_sluice.c src/ballast.c src/main.c
  src/measure_pairs.c src/measure_scaling.c src/measure_trace.c src/rig.c src/vary.c)
target_link_libraries(sluice-bench PRIVATE sluice_costly_jobs Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(sluice-bench sluice_sim)

add_executable(sluice-limits src/limits.c)
target_link_libraries(sluice-limits PRIVATE sluice_replay_command)
add_dependencies(sluice-limits sluice_sim)

# It is never run on a sanitized library.
if(SLUICE_SANITIZE)
  return()
endif()
add_test(NAME bench WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/python -B -m pytest -q -p no:cacheprovider
                 bench/tests)
set_tests_properties(bench PROPERTIES ENVIRONMENT SLUICE_BUILD=${PROJECT_BINARY_DIR})

file(GLOB traces traces/*.csv.gz)
add_test(NAME bench.limits COMMAND sluice-limits --until 10 ${traces})
