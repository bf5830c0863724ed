add_library(sim_parts OBJECT
  addresses.c capture.c card_file.c checker.c clock.c contents.c context.c device.c entry.c event.c
  executable.c
  graph.c graph_nodes.c handles.c history.c host_function.c ipc.c launch.c library.c manual_time.c mapping.c pinned.c pointer.c
  pool.c
  pool_block.c reset.c resolver.c schedule.c segment.c setup.c share.c spans.c stream.c support.c
  tenants.c user_object.c vmm.c work.c)
target_link_libraries(sim_parts PUBLIC Threads::Threads)
set_target_properties(sim_parts PROPERTIES C_VISIBILITY_PRESET default)

# add_simulator(TARGET VERSION) builds one that exports the calls of that driver version.
# It stays loaded, like the real driver: exiting threads still call into it. Its resolver answers
# with its own functions, whatever is preloaded.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS versions.h)
function(add_simulator target version)
  file(STRINGS versions.h later_calls REGEX "^ +X\\(cu")
  string(REGEX MATCHALL "cu[A-Za-z0-9_]+, [0-9]+" later_calls "${later_calls}")
  set(absent "")
  foreach(call ${later_calls})
    if(call MATCHES "(.+), (.+)" AND CMAKE_MATCH_2 GREATER version)
      string(APPEND absent "${CMAKE_MATCH_1}; ")
    endif()
  endforeach()
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  configure_file(exports.map ${exports} @ONLY)

  add_library(${target} SHARED default_version.c)
  target_compile_definitions(${target} PRIVATE SIM_VERSION=${version})
  target_link_libraries(${target} PRIVATE sim_parts)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
                      LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

add_simulator(sluice_sim 13000)
install(TARGETS sluice_sim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

# With one of BUILD/sim/VERSION on LD_LIBRARY_PATH, a program finds the simulator as libcuda.so.1.
if(BUILD_TESTING)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/13.0)
  file(CREATE_LINK ../../lib/libsluice_sim.so ${CMAKE_CURRENT_BINARY_DIR}/13.0/libcuda.so.1 SYMBOLIC)
  foreach(minor 0 2)
    add_simulator(sim_11_${minor} 110${minor}0)
    set_target_properties(sim_11_${minor} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/11.${minor})
  endforeach()
endif()
