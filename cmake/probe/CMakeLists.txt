# Configures if and only if the real build would find zlib, CMAKE_PREFIX_PATH and all.
cmake_minimum_required(VERSION 3.16)
project(ZlibProbe LANGUAGES C)
find_package(ZLIB REQUIRED)
