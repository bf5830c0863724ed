file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(sluice_base STATIC ${base_sources})
target_link_libraries(sluice_base PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(sluice SHARED ${sources})
target_include_directories(sluice INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(sluice PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(sluice PRIVATE -fno-semantic-interposition -fno-tree-slp-vectorize)
# nodelete: the pools outlive any dlclose, as the blocks that they handed out do.
target_link_options(sluice PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete)
set_target_properties(sluice PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}
                                        LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# A hit runs through several layers, and is only fast if the linker can make it one function.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_ipo)
if(has_ipo AND NOT SLUICE_SANITIZE AND NOT SLUICE_CHECKED)
  set_target_properties(sluice PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

install(TARGETS sluice EXPORT SluiceTargets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
