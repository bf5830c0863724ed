# Shared with the command and the Python package.
add_library(sluice_frameworks STATIC frameworks.c variables.c)
target_include_directories(sluice_frameworks INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_frameworks PUBLIC sluice_base)

set(on_a_hit caller.c devices.c marks.c ordered_calls.c pools.c session.c streams.c)
set(others
  bindings.c blocks.c bypass.c classic_calls.c context_calls.c device_calls.c image.c ledger.c
  libraries.c lookup.c gate.c gated_calls.c graph_uses.c sampling.c uses.c
  mapping_calls.c messages.c old_tensorflow.c pointer_calls.c pool_calls.c real.c relays.c
  room.c route.c stream_calls.c
  method_table.c tensorflow_allocator.c tensorflow_devices.c)
add_library(sluice_preload SHARED ${on_a_hit} ${others})
# As in libsluice, the linker makes a hit one function. It is kept from the other files, since it
# cannot see what their assembly refers to.
get_target_property(is_optimized_whole sluice INTERPROCEDURAL_OPTIMIZATION)
if(is_optimized_whole)
  set_target_properties(sluice_preload PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  set_source_files_properties(${others} PROPERTIES COMPILE_OPTIONS -fno-lto)
endif()
target_link_libraries(sluice_preload PRIVATE sluice sluice_frameworks Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(sluice_preload PRIVATE -fno-semantic-interposition)
# Bsymbolic: loaded late, it must hand out its own functions and not the driver's of the same name.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(sluice_preload PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic
                    LINKER:-z,nodelete)
set_target_properties(sluice_preload PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH "$ORIGIN")
install(TARGETS sluice_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

# In a folder of its own, where the loader never looks unasked.
add_library(sluice_sim_alias SHARED sim_alias.c)
target_link_libraries(sluice_sim_alias PRIVATE sluice_sim)
target_link_options(sluice_sim_alias PRIVATE LINKER:--no-as-needed)
set_target_properties(sluice_sim_alias PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sluice/sim INSTALL_RPATH "$ORIGIN/../..")
install(TARGETS sluice_sim_alias LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/sluice/sim)
