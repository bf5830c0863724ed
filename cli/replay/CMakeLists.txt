find_package(ZLIB REQUIRED)

# What the command shares with the benchmark and the tests.
add_library(sluice_replay STATIC
  count_wrong_words.c csv.c gpu.c index_map.c numbers.c pass.c progress.c rmm_log.c trace.c)
target_include_directories(sluice_replay PUBLIC ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(sluice_replay PUBLIC sluice_base ZLIB::ZLIB ${CMAKE_DL_LIBS})
