# A toolchain file: the machine's compiler, with the glibc and the zlib of `scripts/setup sysroot`.
get_filename_component(packages ${CMAKE_CURRENT_LIST_DIR}/../.sysroot ABSOLUTE)
file(GLOB CMAKE_SYSROOT ${packages}/*-linux-gnu/sysroot)
set(ZLIB_INCLUDE_DIR ${packages}/include CACHE PATH "")
set(ZLIB_LIBRARY ${packages}/lib/libz.a CACHE FILEPATH "")

# -B and -L put its start-up files and libraries ahead of the compiler's own. Debian keeps part of
# Python's headers in /usr/include.
set(CMAKE_C_FLAGS_INIT
    "-B${CMAKE_SYSROOT}/usr/lib64 -L${CMAKE_SYSROOT}/usr/lib64 -L${CMAKE_SYSROOT}/lib64 -idirafter /usr/include")
