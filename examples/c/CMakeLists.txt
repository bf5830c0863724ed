cmake_minimum_required(VERSION 3.16)
project(Holes LANGUAGES C)

find_package(Sluice REQUIRED)

add_executable(holes holes.c)
target_link_libraries(holes PRIVATE Sluice::sluice)
