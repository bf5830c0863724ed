cmake_minimum_required(VERSION 3.16)
project(Consumer LANGUAGES ${LANGUAGE})

find_package(Sluice 0.1 REQUIRED)

set_source_files_properties(consumer.c PROPERTIES LANGUAGE ${LANGUAGE})
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE Sluice::sluice)
