file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(sluice_base STATIC ${base_sources})
target_link_libraries(sluice_base PUBLIC Threads::Threads)
