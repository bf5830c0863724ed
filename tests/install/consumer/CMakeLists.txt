# A project with no C in it.
cmake_minimum_required(VERSION 3.16)
project(Consumer LANGUAGES CXX)

find_package(Sluice 0.1 REQUIRED)

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE Sluice::sluice)
